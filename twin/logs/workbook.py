"""An Excel workbook's cells, as text."""

import re
import warnings
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

import openpyxl

from fermtwin.twin.errors import InputError

MAX_UNPACKED_BYTES = 500_000_000
_STAMP, _MIDNIGHT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"), " 00:00:00"


def read_sheets(path: Path, most_cells: int) -> dict[str, list[list[str]]]:
    """Each visible sheet that holds anything, by its title, with each cell as CSV would have it."""
    sheets, cells = {}, 0
    try:
        with ZipFile(path) as packed:
            if sum(part.file_size for part in packed.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"too large: a workbook may unpack to {MAX_UNPACKED_BYTES // 10**6} MB")
        with (
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
            warnings.catch_warnings(action="ignore"),
        ):
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # which some programs write wrong
                rows, width, before = [], 0, cells
                for row in sheet.iter_rows(values_only=True):
                    rows.append(typed := list(map(_as_typed, row)))
                    while typed and not typed[-1]:  # formatting alone can reach the last column
                        typed.pop()
                    width = max(width, len(typed))
                    if (cells := before + len(rows) * (width + 1)) > most_cells:
                        raise InputError(f"too large: a workbook may have {most_cells:,} cells")
                if width:
                    _drop_midnights(rows)
                    sheets[sheet.title] = [row + [""] * (width - len(row)) for row in rows]
    except InputError:
        raise
    except Exception as error:  # on a damaged file, the library raises whatever it runs into
        raise InputError(f"cannot be read as an Excel workbook: {error!s:.100}") from None
    if not sheets:
        raise InputError("the file is empty")
    return sheets


def _drop_midnights(rows: list[list[str]]) -> None:
    """Excel keeps a bare date as its midnight. A column with no other time holds dates."""
    timed = {
        at for row in rows for at, cell in enumerate(row) if _STAMP.fullmatch(cell) and not cell.endswith(_MIDNIGHT)
    }
    for row in rows:
        row[:] = [cell.removesuffix(_MIDNIGHT) if at not in timed else cell for at, cell in enumerate(row)]


def _as_typed(cell: object) -> str:
    """Excel keeps a time to a fraction of a second."""
    if isinstance(cell, datetime):
        return (cell + timedelta(seconds=0.5)).isoformat(" ", "seconds")
    return "" if cell is None else str(cell)
