"""Holds a large file's lines and cells without a Python object for each."""

import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

# Cells that mean "nothing was measured".
BLANKS = {"", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "undefined"}
MOST_SHARED_CELLS = 20_000  # A column with more different cells than this is one of times, which do not recur.
# Text that an export puts behind an apostrophe, so that a spreadsheet neither runs it as a formula nor trims it.
GUARDED_TEXT = re.compile(r"'*[\s=+\-@]")


def tidy(text: str, also: str = "") -> str:
    """Return the text as one line with single spaces, of the printable characters and those in `also`."""
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    words = unicodedata.normalize("NFC", text).split()
    return " ".join("".join(one for one in word if one.isprintable() or one in also) for word in words).strip()


def unguarded(text: str) -> str:
    """Return a cell's text without the apostrophe that kept a spreadsheet from taking it for a formula."""
    return text[1:] if text.startswith("'") and GUARDED_TEXT.match(text) else text


class Lines(Sequence[str]):
    """The lines of a text, each with its newline."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._edges = array("I", [0])
        self._edges.extend(line.end() for line in re.finditer(r"[^\n]*\n|[^\n]+", text))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __iter__(self) -> Iterator[str]:
        return (self._text[start:end] for start, end in pairwise(self._edges))

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[one] for one in chosen]
        return self._text[self._edges[chosen] : self._edges[chosen + 1]]


class Cells(Sequence[str]):
    """One column's cells, tidied, and empty where nothing was written. A cell that recurs is stored once."""

    def __init__(self, written: Iterable[str] = ()) -> None:
        self._codes = array("I")  # by row: the cell's place in the two lists below
        self._tidied: list[str] = []
        self._written: list[str] = []
        self._code_of: dict[str, int] = {}
        for cell in written:
            self.append(cell)

    def append(self, written: str) -> None:
        code = self._code_of.get(written)
        if code is None:
            code = len(self._written)
            if code < MOST_SHARED_CELLS:
                self._code_of[written] = code
            cell = tidy(unguarded(written))
            if cell.lower() in BLANKS:
                cell = ""
            self._written.append(written)
            self._tidied.append(written if cell == written else cell)
        self._codes.append(code)

    def as_written(self, row: int) -> str:
        """Return a cell with its own spaces and line breaks."""
        return unguarded(self._written[self._codes[row]])

    def is_empty(self) -> bool:
        """Return whether nothing at all was written in the column, not even a word such as "none"."""
        return not any(map(str.strip, self._written))

    def __len__(self) -> int:
        return len(self._codes)

    def __iter__(self) -> Iterator[str]:
        return map(self._tidied.__getitem__, self._codes)

    def __getitem__(self, row: Any) -> Any:
        return self._tidied[self._codes[row]]
