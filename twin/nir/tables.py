"""Spectra in CSV and Excel: a wide table with one to a row, or an instrument's export with one under a header block."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fermtwin.twin.errors import InputError
from fermtwin.twin.logs.table import (
    BLANKS,
    HEADER_WITHIN_LINES,
    SEPARATORS,
    SUMMARIES,
    read_lines,
    split_rows,
    tidy,
)
from fermtwin.twin.logs.workbook import read_sheets
from fermtwin.twin.nir.spectra import FEWEST_POINTS, MAX_SPECTRA, MAX_VALUES, Spectra

Row = tuple[int, Sequence[str]]  # its line, and its cells
DARK_SHARE = 0.1
# R writes X1100.
_WAVELENGTH = re.compile(r"x?(\d+(?:[\s.,]\d{3})?(?:[.,]\d+)?(?:e\+?\d+)?) ?(?:nm|cm-1|cm⁻¹)?", re.IGNORECASE)
_GROUPED = re.compile(r"^([1-9]\d?)[.,](\d{3})(?=$|[.,])")
_AXIS_HEADER = re.compile(r"wave ?(length|number)|(nm|cm-1)$", re.IGNORECASE)
_SAMPLE_HEADERS = re.compile(r"sample|id$|name$", re.IGNORECASE)


def number(cell: str) -> float:
    """NaN if it is none. No spectrum's value or reference has its thousands marked, so a comma is a decimal one."""
    try:
        return float(cell.replace(",", ".").replace("−", "-")) if "_" not in cell else math.nan
    except ValueError:
        return math.nan


def read_table(path: Path) -> Spectra:
    """From the first sheet that has one."""
    for rows in _workbook(path) if path.suffix.lower() == ".xlsx" else [_text(path)]:
        if spectra := _spectra_in(rows, tidy(path.stem)):
            return spectra
    raise InputError("no header row whose cells are wavelengths, and no column headed Wavelength")


def _spectra_in(rows: list[Row], name: str) -> Spectra | None:
    for at, (_, cells) in enumerate(rows[:HEADER_WITHIN_LINES]):
        below = [one for _, one in rows[at + 1 : at + 1 + FEWEST_POINTS] if len(one) > 1]
        if _AXIS_HEADER.match(cells[0].strip()) and len(_wavelengths([one[0] for one in below])) == FEWEST_POINTS:
            return _tall(rows[at][1], rows[at + 1 :], name)
    for at, (_, cells) in enumerate(rows[:HEADER_WITHIN_LINES]):
        axis = np.array(list(_wavelengths(cells).values()))
        if len(axis) >= FEWEST_POINTS and abs(np.sign(np.diff(axis)).mean()) > 0.7:
            return _wide(cells, rows[at + 1 :])
    return None


def _text(path: Path) -> list[Row]:
    """The separator is the one that cuts the most numbers out of the last lines."""
    lines = read_lines(path)
    last = [line for line in lines if re.search(r"\d", line)][-5:]
    separator = max(SEPARATORS[::-1], key=lambda mark: _share_of_numbers([line.split(mark) for line in last]))
    rows, cells = list[Row](), 0
    for start, _, row in split_rows(lines, separator, 0, strict=False):
        rows.append((start + 1, row))
        if (cells := cells + len(row)) > 1.2 * MAX_VALUES:
            raise InputError(f"too large: the limits are {MAX_SPECTRA:,} spectra and {MAX_VALUES:,} values")
    return rows


def _share_of_numbers(rows: list[list[str]]) -> float:
    cells = [cell.strip().strip('"') for row in rows if len(row) > 1 for cell in row]
    numbers, filled = sum(math.isfinite(number(cell)) for cell in cells), sum(map(bool, cells))
    return (numbers - sum(cell.count('"') for cell in cells)) / filled if filled else -1


def _workbook(path: Path) -> list[list[Row]]:
    sheets = read_sheets(path, round(1.2 * MAX_VALUES)).values()
    return [[(line, row) for line, row in enumerate(rows, 1) if any(row)] for rows in sheets]


def _wavelengths(cells: Sequence[str]) -> dict[int, float]:
    """1,100 is 1100 nm whether its mark is for thousands or, in µm, for decimals."""
    texts = {at: found[1] for at, cell in enumerate(cells) if (found := _WAVELENGTH.fullmatch(cell.strip()))}
    grouped = all(_GROUPED.match(text) for text in texts.values() if re.match(r"\d\d?[.,]\d+$", text))
    texts = {at: _GROUPED.sub(r"\1\2", text) for at, text in texts.items()} if grouped else texts
    return {at: number("".join(text.split())) for at, text in texts.items()}


def _wide(headers: Sequence[str], rows: list[Row]) -> Spectra:
    wavelengths = _wavelengths(headers)
    others = {at: tidy(header) for at, header in enumerate(headers) if at not in wavelengths and header.strip()}
    if len({name.casefold() for name in others.values()}) < len(others):
        raise InputError("two columns have the same name")
    if max(wavelengths.values()) > 100 * min(wavelengths.values()) and min(wavelengths.values()) % 1:
        raise InputError(
            f"the wavelength {min(wavelengths.values()):g} looks like thousands: write them with no separator"
        )
    if not (rows := [row for row in rows if row[1][0].strip().lower().rstrip(":") not in SUMMARIES]):
        raise InputError("there are no spectra under the header")
    width = max(*wavelengths, *others, 0) + 1
    for line, cells in rows:
        if len(cells) <= max(wavelengths) or any(map(str.strip, cells[width:])):
            raise InputError(f"line {line} has {len(cells)} cells, and the header has {width}")
    columns = {name: [_word(cells[at]) if at < len(cells) else "" for _, cells in rows] for at, name in others.items()}
    titled = sorted(
        (name for name in columns if _SAMPLE_HEADERS.match(name)), key=lambda name: name.lower() != "sample"
    )
    first = [_word(cells[0]) for _, cells in rows] if 0 not in wavelengths else []  # as under R's empty header
    names_rows = len(set(first)) == len(rows) and (0 not in others or not np.isfinite(list(map(number, first))).any())
    named = columns[titled[0]] if titled else first if names_rows else [""] * len(rows)
    places = [f"line {line}{f' ({name})' if name else ''}" for (line, _), name in zip(rows, named, strict=True)]
    samples = [name or str(count) for count, name in enumerate(named, 1)]
    values = [[number(cells[at]) for at in wavelengths] for _, cells in rows]
    return Spectra.of(list(wavelengths.values()), values, samples, places, columns=columns, named=all(named))


def _word(cell: str) -> str:
    return "" if (word := tidy(cell)).lower() in BLANKS else word


def _tall(headers: Sequence[str], rows: list[Row], name: str) -> Spectra:
    """An instrument's absorbance column or, with none, every column as a spectrum of its own."""
    named = {at: tidy(header) for at, header in enumerate(headers) if at and header.strip()}
    absorbances = [at for at, header in named.items() if header.casefold().startswith("absorbance")]
    named = {absorbances[0]: name} if len(absorbances) == 1 else named
    axis = _wavelengths([cells[0] for _, cells in rows])
    rows = rows[: max(axis) + 1]  # without a footer
    for at, (line, cells) in enumerate(rows):
        if not named or len(cells) <= max(named) or at not in axis:
            raise InputError(f"line {line} needs a wavelength and a value")
    values = np.array([[number(cells[at]) for _, cells in rows] for at in named])
    for row in values:  # an instrument writes NaN where no light got through, as in a water band
        if 0 < (dark := np.isnan(row)).mean() <= DARK_SHARE:
            row[dark] = np.interp(np.flatnonzero(dark), np.flatnonzero(~dark), row[~dark])
    return Spectra.of(list(axis.values()), values, list(named.values()), list(named.values()))
