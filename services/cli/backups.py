"""The commands `backup` and `restore`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fermtwin.services.cli import console
from fermtwin.twin.errors import InputError

if TYPE_CHECKING:
    from fermtwin.services.storage.interface import Storage

DataFolder = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where the cellar is kept, as for `serve`.")]


def backup(file: Annotated[Path, typer.Argument(help="The file to write.")], data: DataFolder = None) -> None:
    """Write every batch, device and user to one file. The service may be running."""
    from fermtwin.services.backup.create import back_up
    from fermtwin.services.storage.sqlite.storage import SqliteStorage

    storage = _storage(data)
    back_up(storage, file, console.progress_bar)
    place = storage.database.path.parent if isinstance(storage, SqliteStorage) else storage.name
    _say(f"Backed up the cellar in {place} to {file} ({file.stat().st_size / 1e6:,.1f} MB), and checked it.")


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `fermtwin backup` or the service made.")],
    data: DataFolder = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Replace an existing cellar without asking.")] = False,
) -> None:
    """Bring back a backup. The service may be running. No tank is commanded until a person arms it again."""
    from fermtwin.services.backup.files import made_at, open_backup
    from fermtwin.services.backup.restore import restore_data_file, restore_shared_log
    from fermtwin.services.storage.sqlite.storage import SqliteStorage

    target = _storage(data)
    with open_backup(file, console.progress_bar) as source:
        made = made_at(source.database)
        what = f"the backup of {made:%Y-%m-%d %H:%M} UTC" if made else str(file)
        if isinstance(target, SqliteStorage):
            folder = target.database.path.parent
            if not yes and not target.is_unused():
                _confirm(f"Replace the cellar in {folder} with {what}? Its present file will be kept.")
            kept = restore_data_file(source, target, console.progress_bar)
            _say(f"Restored {what} into {folder}.")
            if kept:
                _say(f"The cellar that was there, with all that has come in since the backup, is now {kept}")
        else:
            restore_shared_log(source, target, console.progress_bar)
            _say(f"Restored {what} into Kafka.")
    _say("No tank is being commanded. Check each batch, set its mode again, and then run `fermtwin accept-loss`.")


def _storage(data: Path | None) -> "Storage":
    from fermtwin.services.settings import load_settings
    from fermtwin.services.storage.backends import storage_of

    return storage_of(load_settings(data))


def _confirm(question: str) -> None:
    try:
        is_confirmed = typer.confirm(question)
    except typer.Abort:
        if sys.stdin.isatty():
            raise
        is_confirmed = False
    if not is_confirmed:
        raise InputError("nothing was restored. To replace a cellar without being asked, give --yes")


def _say(text: str) -> None:
    console.out.print(text, soft_wrap=True)  # A path must stay on one line, so that it can be copied.
