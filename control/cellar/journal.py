"""`Journal`, the readings that a tank has been given since its whole state was last saved.

A reading changes a few bytes of a large state. So a checkpoint stores the reading, and whoever opens the tank gives it
that reading again. Anything more, such as an output or the close of a slot, has the whole state saved instead.
"""

from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter

from fermtwin.twin.schema.events import Reading

# Beyond either of these, saving the whole state costs about as little.
MAX_UNSAVED_STEPS = 16
MAX_JOURNAL_BYTES = 16_000


class JournalStep(NamedTuple):
    """A reading, or with none a tick, as it was given to a tank."""

    now_h: float | None  # the batch's clock before it, which ticks that are not in the journal have moved
    clock: datetime | None  # the latest tick, if the clock is ticking
    reading: Reading | None


STEP = TypeAdapter(JournalStep)


class Journal:
    """One tank's steps, stored as a line of JSON each. It is closed for as long as the whole state must be saved."""

    def __init__(self, saved: bytes | None) -> None:
        """Go on from some saved lines or, with None, begin closed."""
        self.is_open = saved is not None
        self._saved = saved or b""
        self._unsaved: list[JournalStep] = []

    def add(self, step: JournalStep) -> None:
        self._unsaved.append(step)
        if len(self._unsaved) > MAX_UNSAVED_STEPS or len(self._saved) > MAX_JOURNAL_BYTES:
            self.close()

    def close(self) -> None:
        self.is_open = False
        self._saved = b""
        self._unsaved.clear()

    def save(self) -> bytes:
        """Return all of its lines. A closed one has none, and opens again, since its tank is being saved whole."""
        self._saved += b"".join(STEP.dump_json(step, exclude_none=True) + b"\n" for step in self._unsaved)
        self._unsaved.clear()
        self.is_open = True
        return self._saved
