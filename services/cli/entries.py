"""What the `batch` commands share: options for values as people type them, and the way to send an event."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from getpass import getuser
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from uuid import uuid4

import typer
from pydantic import ValidationError

from fermtwin.services.cli import console
from fermtwin.services.presentation.descriptions import AMOUNT_UNITS, describe_event
from fermtwin.services.presentation.parse import SG_THOUSANDTHS_ABOVE
from fermtwin.twin.chemistry.units import plato_from_sg, to_celsius
from fermtwin.twin.errors import FermtwinError, InputError, explain
from fermtwin.twin.schema.events import Action, EntryInput, TankInput
from fermtwin.twin.schema.ranges import RANGES

if TYPE_CHECKING:
    from fermtwin.services.commands.sender import Commands
    from fermtwin.services.queries import CellarQueries
    from fermtwin.twin.record.batch_record import BatchRecord

Event = TypeVar("Event", bound=Action)
SG_RANGE = (0.97, 1.19)
_TODAY = date.min  # It stands for today's date until the cellar's time zone is known.


def parse_time(text: str) -> datetime:
    """Parse a time, which `in_cellar_zone` completes. A date alone means noon, and a time alone means today."""
    try:
        if re.fullmatch(r"\d?\d:\d\d", text):
            return datetime.fromisoformat(f"{_TODAY} {text:0>5}")
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"write a time as 2026-05-01 08:30, or as 08:30 for today, not {text}") from None
    if len(text) <= len("2026-05-01"):
        moment = moment.replace(hour=12)
    return moment


def in_cellar_zone(moment: datetime, queries: "CellarQueries") -> datetime:
    """Return a time that was given as an option, in the cellar's time zone unless it states its own."""
    zone = queries.display_units.zone
    if moment.date() == _TODAY:
        moment = datetime.combine(queries.now().astimezone(zone), moment.time())
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def parse_decimal(text: str) -> float:
    """Parse a number with a point or a comma, of a quantity that is never in the thousands."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise typer.BadParameter(f"{text} is not a number") from None


def parse_plato(text: str) -> float:
    """Parse a gravity in °P, with a point or a comma, and refuse one that looks like a specific gravity."""
    if re.fullmatch(r"[01][.,]\d{3,}", text):
        raise typer.BadParameter(f"{text} looks like a specific gravity: use --sg")
    return parse_decimal(text)


def parse_sg(text: str) -> float:
    """Parse a specific gravity, written as 1.050, 1,050 or 1050."""
    sg = parse_decimal(text)
    if sg > SG_THOUSANDTHS_ABOVE:
        sg /= 1000
    if not SG_RANGE[0] <= sg <= SG_RANGE[1]:
        raise typer.BadParameter(f"{text} is not a specific gravity between {SG_RANGE[0]} and {SG_RANGE[1]}")
    return sg


def parse_amount_unit(text: str) -> str:
    """Parse an amount's unit, as events name it or as people write it: g_per_hl or g/hL."""
    for name, label in AMOUNT_UNITS.items():
        if text.casefold() in (name, label.casefold()):
            return name
    raise typer.BadParameter(f"{text} is none of {', '.join(AMOUNT_UNITS.values())}")


def decimal_option(meaning: str = "", **more: Any) -> Any:
    """Return an option that takes a number with a point or a comma."""
    return typer.Option(parser=parse_decimal, metavar="FLOAT", help=meaning, **more)


def moment_option(meaning: str) -> Any:
    """Return an option that takes a local time."""
    return typer.Option(
        parser=parse_time, metavar="TIME", help=f"{meaning} Local, as 2026-05-01 08:30, or 08:30 for today."
    )


TankId = Annotated[str, typer.Argument(metavar="TANK")]
At = Annotated[datetime | None, moment_option("When, if not now.")]
Plato = Annotated[
    float | None, typer.Option("--plato", "--brix", parser=parse_plato, metavar="FLOAT", help="Gravity in °P or °Bx.")
]
Sg = Annotated[float | None, typer.Option(parser=parse_sg, metavar="FLOAT", help="Gravity as SG.")]
TempC = Annotated[float | None, decimal_option("Temperature in °C.")]
TempF = Annotated[float | None, decimal_option("Temperature in °F.")]
NoteText = Annotated[str | None, typer.Option(help="A note to keep with the entry.")]
Sure = Annotated[bool, typer.Option("--sure", help="Save it even if it looks mistyped, or overfills the tank.")]
SureOfTank = Annotated[bool, typer.Option("--sure", help="Take a tank's name that the cellar does not know.")]
Litres = Annotated[float | None, typer.Option(help="Volume in litres.")]


def gravity(plato: float | None, sg: float | None) -> float | None:
    """Return the gravity in °P from whichever option was given, or None if neither was."""
    if plato is not None and sg is not None:
        raise InputError("give the gravity once: --plato or --sg")
    return plato if sg is None else round(plato_from_sg(sg), 2)


def temperature(temp_c: float | None, temp_f: float | None) -> float | None:
    """Return the temperature in °C from whichever option was given, or None if neither was."""
    if temp_c is not None and temp_f is not None:
        raise InputError("give the temperature once: --temp-c or --temp-f")
    if temp_c is not None and temp_c > RANGES["temp_c"][1]:
        raise InputError(f"--temp-c {temp_c:g} looks like °F: use --temp-f")
    return temp_c if temp_f is None else round(to_celsius(temp_f, "f"), 2)


@dataclass(frozen=True)
class Entry:
    """What a person is entering for one tank at one time, with the command layer that sends it."""

    commands: "Commands"
    tank_id: str
    time: datetime

    @property
    def queries(self) -> "CellarQueries":
        return self.commands.queries

    def make(self, event: type[Event], /, **fields: Any) -> Event:
        """Build an event of this tank, time and person, or raise an error that names the field that is wrong."""
        common = {"tank_id": self.tank_id, "time": self.time, "event_id": uuid4().hex, "by": getuser()}
        try:
            return event.model_validate(common | fields)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def check_room(self, event: EntryInput, record: "BatchRecord | None" = None) -> None:
        """Refuse an entry that would overfill a registered tank. It is for the running batch unless one is given."""
        if not self.queries.read_registry().tanks:
            return
        from fermtwin.services.commands import slips

        if record is None and event.type != "batch_started" and (batch := self.queries.summary(self.tank_id).batch):
            record = self.queries.record(batch.id)
        with asking_if_sure():
            slips.check_room(self.queries, record, event)

    def ask_about_slip(self, event: EntryInput, record: "BatchRecord | None" = None) -> None:
        """Have a person at a terminal confirm an unlikely value, as the page does. A script's is taken as it is."""
        if not sys.stdin.isatty():
            return
        from fermtwin.services.commands import slips

        try:
            if record := record or self.record_at_its_time():
                slips.check_values(self.queries, record, event)
        except slips.LikelySlip as slip:
            if not typer.confirm(f"{slip}. Is that right?"):
                raise InputError("nothing was saved") from None

    def record_at_its_time(self) -> "BatchRecord | None":
        """Return the record of the batch that the tank held at the entry's time, if the tank still has it."""
        for record in self.queries.records_in(self.tank_id):
            stay = record.last_stay_in(self.tank_id)
            if stay and stay.covers(self.time) and not record.is_withdrawn:
                return record
        return None

    def require_batch(self) -> None:
        """Refuse a sample for a tank with no batch, now or at its time, since a mistyped name would start one."""
        if self.queries.summary(self.tank_id).batch is None and self.record_at_its_time() is None:
            self.queries.running_batch(self.tank_id)  # It raises the error that names the tank.

    def send(self, event: TankInput) -> None:
        """Send an event, wait until the twin has applied it, and print it."""
        from fermtwin.services.commands.sender import raise_refusal

        raise_refusal(self.commands.submit([event]))
        self.report([event])

    def report(self, events: Iterable[TankInput]) -> None:
        """Print the events that have been applied."""
        words = self.queries.display_units
        for event in events:
            console.out.print(
                f"{event.tank_id}, {words.moment(event.time)}. {describe_event(event, words)}", soft_wrap=True
            )


@contextmanager
def asking_if_sure() -> Iterator[None]:
    """Turn a likely slip into an error that says how to confirm it."""
    from fermtwin.services.commands.slips import LikelySlip

    try:
        yield
    except LikelySlip as slip:
        raise InputError(f"{slip}. If that is right, add --sure") from None


def cellar_queries() -> "CellarQueries":
    """Return the query layer of the installation that the settings name."""
    from fermtwin.services.queries import CellarQueries
    from fermtwin.services.settings import load_settings
    from fermtwin.services.storage.backends import storage_of

    settings = load_settings()
    return CellarQueries(storage_of(settings), settings)


def warn_if_stopped() -> None:
    """Say if no service has the folder that was just written to, since the person may have meant another cellar."""
    queries = cellar_queries()
    if queries.storage.is_stopped():
        console.print_error(
            f"no service is running on {queries.settings.data}, so this takes effect when one starts there. "
            "If you meant another cellar, set FERMTWIN_DATA or FERMTWIN_KAFKA as its service has it"
        )


@contextmanager
def entry_for(tank_id: str, at: datetime | None = None, is_urgent: bool = False) -> Iterator[Entry]:
    """Connect to the running service, and yield an entry for a tank, dated now unless a time is given.

    One that `is_urgent` is stored whenever the log can be written, even with no service or no checkpoints.
    """
    from fermtwin.services.commands.sender import Commands
    from fermtwin.services.queries import canonical_tank_id
    from fermtwin.services.storage.errors import CacheError

    queries = cellar_queries()
    with queries.storage.open_writer() as writer:
        if not is_urgent and queries.storage.is_stopped():
            raise FermtwinError(
                f"no service is running on {queries.settings.data}. Nothing was saved: start `fermtwin serve` first"
            )
        time = in_cellar_zone(at, queries) if at else queries.now()
        try:
            tank_id = canonical_tank_id(tank_id, queries.tank_ids())
        except CacheError:
            if not is_urgent:
                raise
        if not is_urgent and queries.has_clock_fault(tank_id):
            raise FermtwinError(
                "the service's clock has jumped (clock_fault), so nothing can be dated. Nothing was saved: "
                "put the machine's clock right or, if it is right now, run `fermtwin accept-clock`"
            )
        yield Entry(Commands(queries, writer), tank_id, time)
