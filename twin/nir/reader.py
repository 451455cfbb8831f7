"""Reads spectra from any file that we know, which its name's ending tells."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import brukeropus
import jcamp
import spc_io

from fermtwin.twin.errors import InputError
from fermtwin.twin.logs.table import tidy
from fermtwin.twin.nir.spectra import MAX_BYTES, Spectra
from fermtwin.twin.nir.tables import read_table

Curves = list[tuple[Any, Any]]  # each with its own axis


def read_spectra(path: Path | str) -> Spectra:
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"too large: the limit is {MAX_BYTES // 10**6} MB")
        for ending, name, read in _INSTRUMENTS:
            if re.fullmatch(ending, path.suffix.lower()):
                return _from_instrument(path, name, read)
        return read_table(path)
    except OSError as error:
        raise InputError(f"{tidy(path.name)}: cannot be read: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{tidy(path.name)}: {error}") from None


def _jcamp(path: Path) -> Curves:
    found = jcamp.readfile(str(path))
    return [(block["x"], block["y"]) for block in found.get("children", [found]) if len(block["x"])]


def _spc(path: Path) -> Curves:
    with path.open("rb") as file:
        found = spc_io.SPC.from_bytes_io(file)
    return [(found[index].xarray, found[index].yarray) for index in range(len(found))]


def _opus(path: Path) -> Curves:
    """Its absorbance, else its transmittance or reflectance. The other blocks are raw signals."""
    found = brukeropus.read_opus(str(path))
    return [(getattr(found, key).x, getattr(found, key).y) for key in ("a", "t", "r") if key in found.data_keys][:1]


_INSTRUMENTS: list[tuple[str, str, Callable[[Path], Curves]]] = [
    (r"\.(jdx|dx|jcamp|jcm)", "JCAMP-DX", _jcamp),
    (r"\.spc", "SPC (new format)", _spc),
    (r"\.\d+", "OPUS", _opus),
]


def _from_instrument(path: Path, format: str, read: Callable[[Path], Curves]) -> Spectra:
    try:
        with redirect_stdout(quiet := io.StringIO()), redirect_stderr(quiet):  # the libraries print their doubts
            curves = read(path)
    except Exception as error:  # on a damaged file they raise whatever they run into
        raise InputError(f"cannot be read as {format}: {error!r:.100}") from None
    if not curves:
        raise InputError(f"holds no {format} spectrum")
    name = tidy(path.name if format == "OPUS" else path.stem)
    names = [name] if len(curves) == 1 else [f"{name} {count}" for count in range(1, len(curves) + 1)]
    each = [Spectra.of(axis, values, [one], [one]) for (axis, values), one in zip(curves, names, strict=True)]
    return Spectra.of(each[0].axis, [one.on(each[0].axis)[0] for one in each], names, names)
