"""How a long job says how far it has got, without knowing whether anyone is looking."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]  # It is called with each amount of the work as that is done.
# It is given a stage's name and its amount of work, or None if that is unknown. A command passes `progress_bar`.
ShowProgress = Callable[[str, float | None], AbstractContextManager[Advance]]


@contextmanager
def unshown(what: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None
