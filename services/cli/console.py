"""Prints the commands' output, errors and progress bars. Users' text is never read as markup."""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from fermtwin.twin.schema.outputs import Alert

LOGGED_EVERY_S = 15.0
CHECKED_EVERY_S = 10.0  # A step that reports nothing for this long is still logged as under way.

Item = TypeVar("Item")

out = Console(markup=False, highlight=False, emoji=False)
_COLOURS = {"info": "green", "warning": "yellow", "critical": "red"}


def print_error(message: str) -> None:
    """Print an error as one line on standard error, without any control characters."""
    printable = "".join(character if character.isprintable() else " " for character in message)
    print(f"fermtwin: {printable}", file=sys.stderr)


@contextmanager
def progress_bar(what: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show progress on standard error, and yield a function that advances it. A log gets a line now and then."""
    # Output that goes to a file must stay there, and not be drawn above the bar.
    redirects, is_log = sys.stdout.isatty(), not sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=redirects, disable=is_log) as bar:
        task, logged_at = bar.add_task(what, total=total), time.monotonic()

        def advance(amount: float) -> None:
            nonlocal logged_at
            bar.advance(task, amount)
            if bar.disable and time.monotonic() - logged_at >= LOGGED_EVERY_S:
                print(f"{what}: {bar.tasks[0].percentage:.0f} %" if total else what, file=sys.stderr)
                logged_at = time.monotonic()

        def log_while_silent() -> None:
            while not is_over.wait(CHECKED_EVERY_S):
                advance(0)

        is_over = threading.Event()
        threading.Thread(target=log_while_silent, daemon=True).start()
        try:
            yield advance
        finally:
            is_over.set()


def tracked(what: str, items: Collection[Item]) -> Iterator[Item]:
    """Yield items, and show the progress through them."""
    with progress_bar(what, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def print_alert(alert: Alert, zone: tzinfo) -> None:
    label = (f"{alert.kind} {alert.state}", _COLOURS[alert.severity] if alert.state == "raised" else "dim")
    line = Text.assemble(f"{alert.time.astimezone(zone):%Y-%m-%d %H:%M}  ", label, f"  {alert.message} {alert.advice}")
    out.print(line, soft_wrap=True)
