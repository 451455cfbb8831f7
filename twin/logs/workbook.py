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


def workbook_rows(path: Path, most_cells: int) -> list[list[str]]:
    """The first sheet that holds anything, with each cell as CSV would have it."""
    try:
        with ZipFile(path) as packed:
            if sum(part.file_size for part in packed.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"too large: a workbook may unpack to {MAX_UNPACKED_BYTES // 10**6} MB")
        with (
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
            warnings.catch_warnings(action="ignore"),
        ):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # which some programs write wrong
                rows, cells = [], 0
                for row in sheet.iter_rows(values_only=True):
                    rows.append(list(map(_as_typed, row)))
                    if (cells := cells + len(row) + 1) > most_cells:
                        raise InputError(f"too large: a sheet may have {most_cells:,} cells")
                if any(map(any, rows)):
                    _drop_midnights(rows)
                    width = max(map(len, rows))
                    return (
                        [row + [""] * (width - len(row)) for row in rows] if width * len(rows) <= most_cells else rows
                    )
    except InputError:
        raise
    except Exception as error:  # on a damaged file, the library raises whatever it runs into
        raise InputError(f"cannot be read as an Excel workbook: {error!s:.100}") from None
    raise InputError("the file is empty")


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
