"""The `fermtwin process` commands, which keep each brand's process, and `batch done`, which logs one of its tasks."""

from getpass import getuser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.entries import At, TankId, cellar_queries, entry_for, warn_if_stopped
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.outputs import TaskAction

if TYPE_CHECKING:
    from fermtwin.services.processes.draft import ProcessDraft
    from fermtwin.services.queries import CellarQueries
    from fermtwin.services.storage.registry import BrandProcess

app = typer.Typer(help="Keep each brand's process: the recipe that its new batches get.")

Save = Annotated[bool, typer.Option("--save", help="Save it as the brand's process, in place of any that it has.")]


@app.command("list")
def list_processes() -> None:
    """Print each brand that has a process."""
    from fermtwin.services.presentation.descriptions import natural_sort_key
    from fermtwin.services.presentation.processes import describe_expectations

    queries = cellar_queries()
    for process in sorted(queries.read_registry().processes.values(), key=lambda one: natural_sort_key(one.name)):
        _print(f"{process.name}: {describe_expectations(process.recipe, queries.display_units)}")


@app.command()
def show(brand: str) -> None:
    """Print a brand's process."""
    from fermtwin.services.commands.processes import saved_process
    from fermtwin.services.presentation.processes import recipe_lines

    queries = cellar_queries()
    process, display = saved_process(queries.read_registry(), brand), queries.display_units
    _print(f"{process.name}, saved by {process.by} on {display.moment(process.time)}.")
    _print(*recipe_lines(process.recipe, display))


@app.command()
def draft(brand: str, save: Save = False) -> None:
    """Print a process that follows the brand's latest ended batches."""
    from fermtwin.services.processes.history import draft_from_history

    queries = cellar_queries()
    _offer(queries, draft_from_history(queries, brand), save)


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="BeerXML, Brewfather's JSON, or a recipe in TOML.")],
    brand: Annotated[str | None, typer.Option(help="By default, the recipe's name.")] = None,
    save: Save = False,
) -> None:
    """Print the process that a recipe file gives."""
    from fermtwin.services.processes.draft import ProcessDraft
    from fermtwin.services.processes.files import draft_from_file
    from fermtwin.twin.formats.recipe_file import load_recipe

    queries = cellar_queries()
    queries.storage.prepare()
    if file.suffix.lower() == ".toml":
        drafted = ProcessDraft(brand=brand or file.stem, recipe=load_recipe(file))
    else:
        with file.open("rb") as opened:
            drafted = draft_from_file(opened, file.name, brand, queries.display_units)
    _offer(queries, drafted, save)


@app.command()
def remove(brand: str) -> None:
    """Remove a brand's process. Running batches keep their copies of it."""
    from fermtwin.services.commands.processes import removal

    queries = cellar_queries()
    _store(queries, removal(queries.read_registry(), brand, getuser(), queries.now()))


def done(
    tank: TankId,
    action: TaskAction,
    has_passed: Annotated[bool | None, typer.Option("--passed/--failed", help="A diacetyl test's result.")] = None,
    at: At = None,
) -> None:
    """Log the batch's next task of this kind, with any that fall due with it, as its recipe states them."""
    from fermtwin.services.commands.tasks import do_tasks

    with entry_for(tank, at) as entry:
        logged = do_tasks(entry.commands, entry.tank_id, entry.make, action, has_passed=has_passed)
        if not logged:
            raise InputError(f"every such task of the batch in {entry.tank_id} has been logged already")
        entry.report(logged)


def _offer(queries: "CellarQueries", drafted: "ProcessDraft", save: bool) -> None:
    """Print a draft, and save it if the person has asked for that."""
    from fermtwin.services.commands.processes import saving
    from fermtwin.services.presentation.processes import recipe_lines

    record = saving(queries.read_registry(), drafted.brand, drafted.recipe, getuser(), queries.now())
    _print(*recipe_lines(drafted.recipe, queries.display_units), *drafted.remarks)
    if save:
        _store(queries, record)
        _print(f"Saved. Each new batch of {record.name} gets it.")
    else:
        _print(f"This is a draft for {record.name}, and nothing is saved. Add --save to keep it.")


def _print(*lines: str) -> None:
    console.out.print("\n".join(lines), soft_wrap=True)


def _store(queries: "CellarQueries", process: "BrandProcess") -> None:
    from fermtwin.services.storage.registry import store

    with queries.storage.open_writer() as writer:
        store(writer, process)
    warn_if_stopped()
