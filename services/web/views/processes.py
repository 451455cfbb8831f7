"""The pages that list and edit the brands' processes, and their forms."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

from aiohttp.web import FileField
from pydantic import ValidationError

from fermtwin.services.commands import processes
from fermtwin.services.presentation.descriptions import natural_sort_key
from fermtwin.services.presentation.process_fields import process_fields
from fermtwin.services.presentation.processes import describe_expectations, recipe_lines
from fermtwin.services.processes.draft import ProcessDraft
from fermtwin.services.processes.files import draft_from_file
from fermtwin.services.processes.history import draft_from_history
from fermtwin.services.queries import CellarQueries
from fermtwin.services.web.forms import Form, Reply
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.recipe import MAX_STEPS, MAX_TASKS, Recipe

DRAFT_LASTS = timedelta(days=1)
RECENT_BATCHES = 200  # The brands of this many ended batches are offered for a draft.


def processes_view(queries: CellarQueries, query: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of processes.html: the saved processes, and the brands that one could be drafted for."""
    saved = sorted(queries.read_registry().processes.values(), key=lambda one: natural_sort_key(one.name))
    ended, _ = queries.archive.search(running=False, limit=RECENT_BATCHES)
    brands = {batch.brand.casefold(): batch.brand for batch in reversed(ended) if batch.brand}
    return {
        "processes": [(one, describe_expectations(one.recipe, queries.display_units)) for one in saved],
        "brands": sorted(brands.values(), key=natural_sort_key),
    }


def process_view(queries: CellarQueries, query: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of process.html, for the `draft` or the saved `brand` in the query, or else for a new one."""
    draft = _stored_draft(queries, query["draft"]) if query.get("draft") else None
    brand = draft.brand if draft else query.get("brand", "")
    saved = queries.read_registry().process(brand)
    recipe = draft.recipe if draft else saved.recipe if saved else None
    return {
        "brand": saved.name if saved else brand,
        "draft": draft,
        "saved": saved,
        "recipe": recipe,
        "lines": list(recipe_lines(recipe, queries.display_units)) if recipe else [],
        "fields": process_fields(queries.display_units),
        "most": {"steps": MAX_STEPS, "tasks": MAX_TASKS},
    }


def draft_process(form: Form) -> Reply:
    return _open(form, draft_from_history(form.queries, form["brand"]))


def import_process(form: Form) -> Reply:
    if not isinstance(upload := form.fields.get("file"), FileField):
        raise InputError("Choose a file")
    return _open(form, draft_from_file(upload.file, upload.filename, form["brand"] or None, form.display))


def save_process(form: Form) -> Reply:
    """Save what is in the form, unless it would replace a process that the person has not seen."""
    try:
        shown = Recipe.model_validate_json(form["shown"]) if form["shown"] else None
    except ValidationError:
        raise InputError("The form cannot be read. Open it again") from None
    recipe = process_fields(form.display).read(form.__getitem__, shown)
    registry = form.queries.registry.latest()
    record = processes.saving(registry, form["brand"], recipe, form.by, form.now)
    saved = registry.process(record.name)
    if saved and saved.recipe != recipe and saved.time.isoformat() != form["replaces"]:
        when = form.display.moment(saved.time)
        raise InputError(f"Not saved, since {saved.by} saved a process for {saved.name} on {when}. Open that one")
    form.queries.registry.register(record)
    return Reply("Saved.", go="/processes")


def remove_process(form: Form) -> Reply:
    registry = form.queries.registry
    registry.register(processes.removal(registry.latest(), form["saved_brand"], form.by, form.now))
    return Reply("Removed.", go="/processes")


def _open(form: Form, draft: ProcessDraft) -> Reply:
    """Keep a draft for a while, outside the registry, and open it in the form."""
    draft_id = uuid4().hex
    form.queries.storage.values.put({_key(draft_id): draft.model_dump_json()}, DRAFT_LASTS)
    return Reply("Drafted.", go=f"/process?{urlencode({'draft': draft_id})}")


def _stored_draft(queries: CellarQueries, draft_id: str) -> ProcessDraft:
    [stored] = queries.storage.values.get([_key(draft_id)]) if draft_id.isalnum() else [None]
    if stored is None:
        raise InputError("That draft is no longer kept. Draft or import it again")
    return ProcessDraft.model_validate_json(stored)


def _key(draft_id: str) -> str:
    return f"process-draft:{draft_id}"
