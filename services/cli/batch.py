"""The `fermtwin batch` commands, which tell the running service what was done to a tank, and show and steer it."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fermtwin.services.alert_subjects import cellar_wide_notices
from fermtwin.services.cli import console, diary
from fermtwin.services.cli.entries import (
    At,
    Entry,
    Litres,
    NoteText,
    Plato,
    Sg,
    Sure,
    TankId,
    TempC,
    TempF,
    cellar_queries,
    decimal_option,
    entry_for,
    gravity,
    in_cellar_zone,
    moment_option,
    parse_amount_unit,
    temperature,
)
from fermtwin.services.cli.options import RecipeName, ReferencesFile, bands_from, recipe_from
from fermtwin.services.presentation.descriptions import normal_note, stage_note
from fermtwin.services.presentation.parse import parse_snooze_end
from fermtwin.twin.chemistry.units import to_celsius
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema import events
from fermtwin.twin.schema.outputs import AlertKind, Stage, TeachableKind
from fermtwin.twin.schema.recipe import Product

if TYPE_CHECKING:
    from fermtwin.services.queries import CellarQueries


app = typer.Typer(help="Start and end batches, make and correct entries, answer alerts, and set modes.")


@app.command()
def start(
    tank: TankId,
    batch_id: Annotated[str, typer.Argument(metavar="BATCH")],
    product: Product | None = None,
    brand: str | None = None,
    style: str | None = None,
    plato: Plato = None,
    sg: Sg = None,
    volume_l: Litres = None,
    recipe: RecipeName = None,
    references: ReferencesFile = None,
    yeast_strain: str | None = None,
    yeast_generation: int | None = None,
    pitch_rate: float | None = None,
    pitch_rate_unit: Annotated[
        events.PitchRateUnit | None, typer.Option(help="By default million cells per mL and °P.")
    ] = None,
    at: At = None,
    note: NoteText = None,
    sure: Sure = False,
) -> None:
    """Announce a pitch, with its original gravity. Giving a running batch's id again corrects what you state."""
    plan = {"recipe": recipe_from(recipe), "reference": bands_from(references).of(brand)}
    if references and plan["reference"] is None:
        raise InputError(f"{references.name} has no band for the brand {brand!r}")
    details = {"product": product, "brand": brand, "style": style, "og_plato": gravity(plato, sg), "volume_l": volume_l}
    yeast = {"yeast_strain": yeast_strain, "yeast_generation": yeast_generation}
    rate = {"pitch_rate": pitch_rate, "pitch_rate_unit": pitch_rate_unit}
    from fermtwin.services.commands import batches

    with entry_for(tank, at) as entry:
        asked = entry.make(events.BatchStarted, batch_id=batch_id, note=note, **details, **yeast, **rate, **plan)
        if not sure:
            entry.check_room(asked)
        batches.start(entry.commands, asked, states_time=at is not None)
        batch = entry.queries.summary(entry.tank_id).batch
        entry.report([batch.started if batch else asked])


@app.command()
def end(tank: TankId, at: At = None, note: NoteText = None) -> None:
    """The tank is emptied."""
    from fermtwin.services.commands import batches

    with entry_for(tank, at) as entry:
        entry.report(batches.end(entry.commands, entry.make(events.BatchEnded, note=note)))


def _correction_option(meaning: str) -> Any:
    return decimal_option(meaning, rich_help_panel="Corrections to the gravity")


def _celsius(option: str, temp_c: float | None, temp_f: float | None) -> float | None:
    """Return the temperature that was given to `option`, in either of its units."""
    if temp_f is None:
        return temp_c
    if temp_c is not None:
        raise InputError(f"give the temperature once: {option}-c or {option}-f")
    return round(to_celsius(temp_f, "f"), 2)


@app.command()
def sample(
    tank: TankId,
    plato: Plato = None,
    sg: Sg = None,
    method: Annotated[events.Method, typer.Option(help="Give a refractometer's reading uncorrected.")] = "hydrometer",
    temp_c: TempC = None,
    temp_f: TempF = None,
    ph: Annotated[float | None, decimal_option()] = None,
    diacetyl_mg_l: Annotated[float | None, decimal_option("Total diacetyl.")] = None,
    passed: Annotated[bool | None, typer.Option("--diacetyl-passed/--diacetyl-failed", help="A forced test.")] = None,
    nitrogen_mg_l: Annotated[float | None, decimal_option("Nitrogen that yeast can take up.")] = None,
    sugar_g_l: Annotated[float | None, decimal_option("Residual sugar.")] = None,
    wort_correction_factor: Annotated[
        float | None, _correction_option("Divides a refractometer's reading. About 1.04 for wort.")
    ] = None,
    hydrometer_temp_c: Annotated[
        float | None, _correction_option("The sample's °C as the hydrometer was read.")
    ] = None,
    hydrometer_temp_f: Annotated[float | None, _correction_option("The same in °F.")] = None,
    calibration_temp_c: Annotated[float | None, _correction_option("The °C at which it reads true, if not 20.")] = None,
    calibration_temp_f: Annotated[float | None, _correction_option("The same in °F, if not 68.")] = None,
    at: At = None,
    note: NoteText = None,
    sure: Sure = False,
) -> None:
    """Enter what was measured by hand. --temp-c and --temp-f are the tank's temperature, and correct nothing."""
    measured = {"plato": gravity(plato, sg), "method": method, "temp_c": temperature(temp_c, temp_f), "ph": ph}
    tested = {"diacetyl_mg_l": diacetyl_mg_l, "diacetyl_passed": passed, "nitrogen_mg_l": nitrogen_mg_l}
    corrections = {
        "wort_correction_factor": wort_correction_factor,
        "hydrometer_temp_c": _celsius("--hydrometer-temp", hydrometer_temp_c, hydrometer_temp_f),
        "calibration_temp_c": _celsius("--calibration-temp", calibration_temp_c, calibration_temp_f),
    }
    with entry_for(tank, at) as entry:
        entry.require_batch()
        taken = entry.make(events.Sample, **measured, **tested, **corrections, sugar_g_l=sugar_g_l, note=note)
        if not sure:
            entry.ask_about_slip(taken)
        entry.send(taken)


@app.command()
def add(
    tank: TankId,
    kind: events.AdditionKind,
    name: Annotated[str | None, typer.Option(help="What it was, such as a hop's variety.")] = None,
    amount: Annotated[float | None, typer.Option(help="How much went in.")] = None,
    amount_unit: Annotated[
        str | None, typer.Option(parser=parse_amount_unit, metavar="UNIT", help="Such as kg, lb, g/hL or lb/bbl.")
    ] = None,
    extract_kg: Annotated[float | None, typer.Option(help="The sugar in it.")] = None,
    volume_l: Litres = None,
    at: At = None,
    note: NoteText = None,
    sure: Sure = False,
) -> None:
    """Log an addition. It reopens a finished batch."""
    amounts = {"amount": amount, "amount_unit": amount_unit, "extract_kg": extract_kg, "volume_l": volume_l}
    with entry_for(tank, at) as entry:
        addition = entry.make(events.Addition, kind=kind, name=name, note=note, **amounts)
        if not sure:
            entry.check_room(addition)
            entry.ask_about_slip(addition)
        entry.send(addition)


@app.command()
def fill(
    tank: TankId,
    volume_l: Annotated[float, typer.Option(help="In litres.")],
    plato: Plato = None,
    sg: Sg = None,
    at: At = None,
    note: NoteText = None,
    sure: Sure = False,
) -> None:
    """Log more wort or must, with its volume and gravity."""
    with entry_for(tank, at) as entry:
        wort = entry.make(events.Fill, volume_l=volume_l, og_plato=gravity(plato, sg), note=note)
        if not sure:
            entry.check_room(wort)
        entry.send(wort)


@app.command()
def transfer(
    tank: TankId,
    to_tank: str,
    volume_l: Annotated[float | None, typer.Option(help="Split off this many litres, and leave the rest.")] = None,
    to_batch: Annotated[str | None, typer.Option(help="Its name in the other tank, if that is a new one.")] = None,
    blend: Annotated[bool, typer.Option("--blend", help="Blend it into the batch that is in the other tank.")] = False,
    at: At = None,
    note: NoteText = None,
    sure: Sure = False,
) -> None:
    """Move a batch with its whole record, split a volume from it, or blend it into another."""
    from fermtwin.services.commands import batches
    from fermtwin.services.queries import canonical_tank_id

    with entry_for(tank, at) as entry:
        to_tank_id = canonical_tank_id(to_tank, entry.queries.tank_ids())
        leaving = entry.make(events.Transfer, to_tank_id=to_tank_id, volume_l=volume_l, to_batch_id=to_batch, note=note)
        if not sure:
            entry.check_room(leaving)
        entry.report(batches.transfer(entry.commands, leaving, blends=blend))


for command in (diary.note, diary.log, diary.amend, diary.withdraw):
    app.command()(command)


@app.command()
def strike(
    tank: TankId,
    at: Annotated[datetime, moment_option("The wrong reading or sample.")],
    until: Annotated[datetime | None, moment_option("The last of several.")] = None,
    sensor: Annotated[str | None, typer.Option(help="Only this sensor's.")] = None,
) -> None:
    """Strike what was read or sampled in that minute, or from then until another."""
    with entry_for(tank) as entry:
        first = in_cellar_zone(at, entry.queries)
        last = in_cellar_zone(until or at, entry.queries).replace(second=59, microsecond=999_999)
        entry.send(entry.make(events.ReadingStruck, reading_time=first, until=last, sensor_id=sensor))


@app.command()
def ack(tank: TankId, kind: AlertKind) -> None:
    """Acknowledge a standing alert."""
    with entry_for(tank) as entry:
        entry.send(entry.make(events.Acknowledgement, kind=kind))


@app.command()
def normal(tank: TankId, kind: TeachableKind) -> None:
    """Say that an alert's cause is normal for this batch. Its brand learns that when the batch ends."""
    with entry_for(tank) as entry:
        entry.send(entry.make(events.Note, normal=kind, note=normal_note(kind)))


@app.command()
def stage(tank: TankId, stage: Stage, at: At = None) -> None:
    """Say which stage the batch is in, where the twin cannot tell."""
    with entry_for(tank, at) as entry:
        entry.send(entry.make(events.Note, stage=stage, note=stage_note(stage)))


@app.command()
def snooze(
    tank: TankId,
    kind: AlertKind,
    hours: Annotated[str, typer.Option(metavar="FLOAT", help="For how long, up to a week.")],
    note: Annotated[str, typer.Option(help="Why it can wait.")],
) -> None:
    """Put a standing alert off. It comes back when the time is up, or at once if it turns critical."""
    with entry_for(tank) as entry:
        entry.send(entry.make(events.Acknowledgement, kind=kind, until=parse_snooze_end(hours, entry.time), note=note))


@app.command()
def show(tank: Annotated[str, typer.Argument(metavar="[TANK]", show_default=False)] = "") -> None:
    """Print every running batch and when its tank comes free, or one tank's forecast, mode, alerts and advice."""
    from fermtwin.services.queries import clock_has_stopped

    queries = cellar_queries()
    now = queries.now()
    clocks = [_show_tank(queries, tank, now)] if tank else _show_cellar(queries, now)
    _show_cellar_alerts(queries)
    if queries.storage.is_stopped():
        console.print_error(f"no service is running on {queries.settings.data}, so this may be out of date")
    elif any(clock_has_stopped(clock, now) for clock in clocks):
        console.print_error("the worker's clock is not running, so this may be out of date")


def _show_cellar_alerts(queries: "CellarQueries") -> None:
    """Print the alerts that are about no one tank."""
    from fermtwin.services.cli.cellar_table import alert_lines

    for line in alert_lines(cellar_wide_notices(queries.partition_statuses())):
        console.out.print(line, soft_wrap=True)


def _show_tank(queries: "CellarQueries", name: str, now: datetime) -> datetime | None:
    """Print one tank, and return the clock of the worker that holds it."""
    from fermtwin.services.cli.cellar_table import tank_lines
    from fermtwin.services.queries import canonical_tank_id

    tank_id = canonical_tank_id(name, queries.tank_ids())
    queries.running_batch(tank_id)
    cellar = queries.load_tank(tank_id)
    authority = queries.authorities(cellar.statuses(), now).get(tank_id)
    console.out.print("\n".join(tank_lines(cellar, tank_id, now, queries.display_units, authority)), soft_wrap=True)
    return queries.watched_until(queries.partition_of(tank_id), cellar.now)


def _show_cellar(queries: "CellarQueries", now: datetime) -> list[datetime | None]:
    """Print the table of all running batches, and return the clock of each partition."""
    from fermtwin.services.cli.cellar_table import cellar_table

    partitions = queries.partition_statuses()
    tanks = [tank for partition in partitions for tank in partition.tanks]
    console.out.print(cellar_table(tanks, now, queries.display_units, queries.authorities(tanks, now)))
    return [queries.watched_until(number, partition.now) for number, partition in enumerate(partitions)]


@app.command()
def mode(tank: TankId, mode: events.Mode) -> None:
    """Set how much the twin may do. Every new batch starts at advise."""
    with entry_for(tank, is_urgent=mode in events.DISARMED_MODES) as entry:
        entry.send(entry.make(events.ModeSet, mode=mode))


@app.command()
def approve(
    tank: TankId,
    hours: Annotated[float, typer.Option(min=0.25, max=12, help="For how long.")] = 12,
    temp_c: TempC = None,
    temp_f: TempF = None,
) -> None:
    """In mode approve: let the latest plan run, or a setpoint of your own."""
    setpoint_c = temperature(temp_c, temp_f)
    with entry_for(tank) as entry:
        approved = (
            {"plan": [{"hours": 0, "setpoint_c": setpoint_c}]} if setpoint_c is not None else _open_proposal(entry)
        )
        entry.send(entry.make(events.Approval, until=entry.time + timedelta(hours=hours), **approved))


def _open_proposal(entry: Entry) -> dict[str, Any]:
    """Print the reason for the tank's open proposal, and return the fields of an approval of it."""
    tank = entry.queries.load_tank(entry.tank_id).tank(entry.tank_id)
    proposal = tank.supervisor.open_proposal(entry.queries.display_units.units) if tank else None
    if not proposal:
        raise InputError(f"{entry.tank_id} has no proposal: give a temperature")
    console.out.print(proposal.reason, soft_wrap=True)
    return {"plan": proposal.plan, "proposal_id": proposal.id}


@app.command()
def crash(
    tank: TankId,
    waive: Annotated[bool, typer.Option("--waive-diacetyl", help="Crash a beer with no passed test.")] = False,
) -> None:
    """Allow the recipe's crash, once the steps before it are over."""
    with entry_for(tank) as entry:
        entry.send(entry.make(events.CrashApproval, waive_diacetyl=waive))
