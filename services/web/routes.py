"""The page's HTTP routes. One wrapper checks who made each request, and turns errors into answers."""

import asyncio
import gzip
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from aiohttp import web
from plotly.offline import get_plotlyjs

from fermtwin.services.commands.sender import CommandPending
from fermtwin.services.commands.slips import LikelySlip
from fermtwin.services.presentation.descriptions import as_sentence
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.refusals import reworded
from fermtwin.services.storage.errors import CacheError
from fermtwin.services.storage.registry import SHORTEST_PASSWORD, User
from fermtwin.services.web import export, first_user
from fermtwin.services.web.actions import ACTIONS
from fermtwin.services.web.auth import COOKIE, SESSION_LIFETIME, Access, Principal, is_forged
from fermtwin.services.web.entry_actions import ENTRY_ACTIONS
from fermtwin.services.web.first_user import FirstUser
from fermtwin.services.web.forms import Form, Reply
from fermtwin.services.web.import_form import import_log
from fermtwin.services.web.network import Listener
from fermtwin.services.web.queries import ServiceQueries
from fermtwin.services.web.several_tanks import SEVERAL_TANKS_FORMS
from fermtwin.services.web.task_form import do_task
from fermtwin.services.web.templating import TEMPLATES
from fermtwin.services.web.views import account, batches, devices, people, processes, settings, tanks
from fermtwin.services.web.views.cellar import cellar_view
from fermtwin.services.web.views.cooling import COOLING_FORMS, cooling_view
from fermtwin.services.web.views.entry import entry_view
from fermtwin.services.web.views.notices import NOTICE_FORMS
from fermtwin.services.web.views.round import round_view, save_round
from fermtwin.services.web.views.schedule import schedule_view
from fermtwin.services.web.views.tank import NoSuchTank, tank_view
from fermtwin.services.web.views.today import today_view
from fermtwin.twin.errors import FermtwinError, InputError

HERE = Path(__file__).parent
MAX_FORM_BYTES = 1_000_000
MAX_UPLOAD_BYTES = 20_000_000
THREADS = 8  # Views and forms block on storage, so they run outside the event loop.
# Each path has a template, and a function that gives the template's values.
VIEWS = {
    "/": ("today", today_view),
    "/cellar": ("cellar", cellar_view),
    "/schedule": ("schedule", schedule_view),
    "/tank": ("tank", tank_view),
    "/entry": ("entry", entry_view),
    "/tanks": ("tanks", tanks.tanks_view),
    "/processes": ("processes", processes.processes_view),
    "/process": ("process", processes.process_view),
    **batches.VIEWS,
    "/cooling": ("cooling", cooling_view),
    "/round": ("round", round_view),
    "/setup": ("setup", devices.setup_view),
    "/settings": ("settings", settings.settings_view),
    "/people": ("people", people.people_view),
    "/account": ("account", account.account_view),
}
FORMS = {**ACTIONS, **ENTRY_ACTIONS, **NOTICE_FORMS, **COOLING_FORMS, **SEVERAL_TANKS_FORMS, **people.PEOPLE_FORMS} | {
    form.__name__: form
    for form in (
        save_round,
        import_log,
        tanks.save_tank,
        tanks.remove_tank,
        do_task,
        processes.draft_process,
        processes.import_process,
        processes.save_process,
        processes.remove_process,
        devices.place_device,
        devices.replace_sender,
        devices.remove_sender,
        devices.set_device_units,
        devices.remove_device,
        devices.set_network,
        settings.set_units,
        settings.add_phone,
        settings.remove_phone,
        settings.try_notices,
        account.set_own_units,
    )
}
_OWN_FORMS = {"log_in", "log_out", "first_user", "set_own_password", "set_own_units"}  # These need no operator.
# `add_device` is not in FORMS, because it also needs to know how the request came.
_OPERATOR_FORMS = {*FORMS, "add_device"} - _OWN_FORMS
_OPERATOR_VIEWS = ("/people",)
_OPEN_PATHS = ("/do/log_in", "/do/first_user", first_user.PATH)  # These need no login.
_ERROR_STATUSES = {NoSuchTank: 404, batches.NoSuchBatch: 404, CommandPending: 202, InputError: 400}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class HttpError(FermtwinError):
    """A request that is refused with a particular HTTP status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Page:
    """Serves the views, forms, exports and static files of the operators' page."""

    def __init__(
        self, queries: ServiceQueries, access: Access, first_user: FirstUser, listener: Listener, threads: Executor
    ) -> None:
        self._queries = queries
        self._access = access
        self._first_user = first_user
        self._listener = listener
        self._threads = threads

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            *(web.get(path, self._guarded(self._view)) for path in VIEWS),
            web.get(first_user.PATH, self._guarded(self._first_user_page)),
            web.get("/export", self._guarded(self._export)),
            web.post("/do/{name}", self._guarded(self._post_form)),
            web.get("/plotly.js", _plotly),
            web.static("/static", HERE / "static"),
        ]

    def _seen_by(self, person: Principal | None) -> ServiceQueries:
        return self._queries.seen_by(person.name if person else "")

    async def _in_thread(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def _guarded(self, handle: Callable[[web.Request, Principal | None], Awaitable[web.StreamResponse]]) -> Handler:
        """Wrap a handler in the checks for forgery and login, the handling of errors, and the security headers."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            person = None
            try:
                if request.method == "POST" and is_forged(request):
                    raise HttpError(403, "This did not come from fermtwin's own page")
                person = await self._in_thread(self._access.principal, request)
                if person is None and request.path not in _OPEN_PATHS:
                    raise HttpError(401, "Log in first")
                response = await handle(request, person)
            except FermtwinError as error:
                response = self._failure(request, person, error)
            response.headers.update(_HEADERS)
            return response

        return guarded

    def _failure(self, request: web.Request, person: Principal | None, error: Exception) -> web.Response:
        """Answer an error with a reply for a form, and with the login page or an error page for a view."""
        reason = reworded(str(error), self._seen_by(person).display_units)
        if isinstance(error, CacheError) and self._queries.storage.is_shared:
            reason = "fermtwin cannot reach Redis. Tanks are still watched"
        if isinstance(error, HttpError):
            status = error.status
        else:
            status = next((code for kind, code in _ERROR_STATUSES.items() if isinstance(error, kind)), 503)
        if request.method == "POST":
            reply = Reply(as_sentence(reason), complete=False, asks=isinstance(error, LikelySlip))
            return web.json_response(asdict(reply), status=status)
        if status == 401:
            registry = self._queries.registry.current
            view = {"has_users": bool(registry.users), "has_had_users": registry.has_had_users}
            return self._render("login", None, view, status)
        return self._render("trouble", person, {"reason": reason}, status)

    def _render(self, name: str, person: Principal | None, view: Mapping[str, Any], status: int = 200) -> web.Response:
        display = self._seen_by(person).display_units
        may_act = person is not None and person.role == "operator"
        shared = {"page": name, "person": person, "may_act": may_act, "display": display, "units": display.units}
        shared["units_stamp"] = _units_stamp(display)
        text = TEMPLATES.get_template(f"{name}.html").render(**shared, **view, now=self._queries.now())
        response = web.Response(text=text, content_type="text/html", status=status)
        response.enable_compression()
        return response

    async def _view(self, request: web.Request, person: Principal | None) -> web.Response:
        if request.path in _OPERATOR_VIEWS and not (person and person.role == "operator"):
            raise HttpError(403, "Only an operator may see this page")
        name, view = VIEWS[request.path]
        shared = {"reach": partial(self._listener.reach, request)}
        queries = self._seen_by(person)
        return await self._in_thread(lambda: self._render(name, person, shared | view(queries, request.query)))

    async def _first_user_page(self, request: web.Request, person: Principal | None) -> web.Response:
        code = request.query.get("code", "")
        if not await self._in_thread(self._first_user.accepts, code):
            return web.Response(status=303, headers={"Location": "/"})
        return self._render("first_user", None, {"code": code, "shortest": SHORTEST_PASSWORD})

    async def _export(self, request: web.Request, person: Principal | None) -> web.StreamResponse:
        return await export.download(request, self._seen_by(person), self._in_thread, _HEADERS)

    async def _post_form(self, request: web.Request, person: Principal | None) -> web.Response:
        name = request.match_info["name"]
        if name not in _OPERATOR_FORMS and name not in _OWN_FORMS:
            raise HttpError(404, "No such action")
        if name in _OPERATOR_FORMS and not (person and person.role == "operator"):
            raise HttpError(403, "Only an operator may do that")
        max_bytes = MAX_UPLOAD_BYTES if name == "import_log" else MAX_FORM_BYTES
        try:
            fields = await request.clone(client_max_size=max_bytes).post()
        except web.HTTPRequestEntityTooLarge:
            raise HttpError(413, f"That is larger than {max_bytes // 1_000_000} MB") from None
        except (ValueError, LookupError):
            raise HttpError(400, "The form cannot be read") from None
        form = Form(self._seen_by(person), fields, person.name if person else "", self._queries.now())
        return await self._in_thread(partial(self._answer, request, name, form))

    def _answer(self, request: web.Request, name: str, form: Form) -> web.Response:
        if name == "log_in":
            user = self._access.user_with(request, form["name"], form.password())
            if user is None:
                raise InputError("That name or password is wrong")
            return self._with_session(form, user, Reply("", go=""))
        if name == "log_out":
            self._access.log_out(request)
            response = web.json_response(asdict(Reply("", go="")))
            response.del_cookie(COOKIE)
            return response
        if name == "first_user":
            user = self._first_user.create(form["code"], form["name"], form.new_password())
            return self._with_session(form, user, Reply("", go=settings.FIRST_STEP))
        if name == "set_own_password":
            if self._access.user_with(request, form.by, form.password("old_password")) is None:
                raise InputError("Your present password is wrong")
            user = account.store_own_password(form)
            return self._with_session(form, user, Reply("Saved. Your other browsers must log in again."))
        if form["shown_person"] not in ("", form.by):
            raise InputError(f"Not saved, since {form['shown_person']} typed it, and {form.by} has logged in since")
        if form["shown_units"] not in ("", _units_stamp(form.display)):
            raise InputError("Not saved, since your units or time zone have just changed. Enter it again")
        if name == "add_device":
            reply = devices.add_device(form, self._listener.reach(request, form["origin"]))
        else:
            reply = FORMS[name](form)
        return web.json_response(asdict(reply.reworded(form.display)))

    def _with_session(self, form: Form, user: User, reply: Reply) -> web.Response:
        """Answer with a reply, and with the cookie of a new session."""
        token = self._access.start_session(user)
        response = web.json_response(asdict(reply))
        secure = form["origin"].startswith("https:")  # Behind a proxy, only the browser knows the scheme.
        max_age_s = int(SESSION_LIFETIME.total_seconds())
        response.set_cookie(COOKIE, token, max_age=max_age_s, httponly=True, samesite="Lax", secure=secure)
        return response


def _units_stamp(display: DisplayUnits) -> str:
    """Name the units in which a page is drawn, so that what is typed in one is never read in another."""
    return f"{display.units.gravity_unit} {display.units.temp_unit} {display.volume_unit} {display.zone.key}"


async def _plotly(request: web.Request) -> web.Response:
    headers = {"Content-Encoding": "gzip", "Cache-Control": "max-age=2592000"}
    return web.Response(body=await asyncio.to_thread(_packed_plotly), content_type="text/javascript", headers=headers)


@cache
def _packed_plotly() -> bytes:
    return gzip.compress(get_plotlyjs().encode(), 5)
