"""From a table of spectra to rows that can be learnt from: the target, the groups, and which rows are for testing."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from fermtwin.twin.errors import InputError
from fermtwin.twin.nir.methods import Rows
from fermtwin.twin.nir.spectra import Labels, Spectra
from fermtwin.twin.nir.tables import number

FEWEST_GROUPS, FEWEST_PER_CLASS, MOST_CLASSES = 10, 3, 30
_SPLITS = dict.fromkeys(("cal", "calibration", "train", "training"), False) | dict.fromkeys(
    ("test", "val", "validation"), True
)


class Referenced(NamedTuple):
    target: str  # as the file spells it
    rows: Rows
    is_test: Labels | None  # if the file says
    grouped: bool


def referenced(spectra: Spectra, target: str) -> Referenced:
    if (cells := spectra.column(target.strip())) is None:
        raise InputError(
            f"no column {target!r}: beside the wavelengths there is {', '.join(spectra.columns) or 'none':.300}"
        )
    target = next(name for name in spectra.columns if name.casefold() == target.strip().casefold())
    for name in (target, "group", "split"):
        empty = [place for place, cell in zip(spectra.places, spectra.column(name) or (), strict=False) if not cell]
        if empty and (name == target or len(empty) < len(spectra.places)):
            more = f", nor do {len(empty) - 1} more" * (len(empty) > 1)
            raise InputError(f"{empty[0]} has no {name}{more}: fill it in, or delete the row")
    if (flat := np.flatnonzero(np.ptp(spectra.values, axis=1) == 0)).size:
        raise InputError(f"{spectra.places[flat[0]]} has the same value at every wavelength")
    y, groups = _target(spectra, cells, target), spectra.column("group") or [""]
    names = np.array([name.casefold() for name in groups]) if all(groups) else _replicates(spectra.samples, y)
    return Referenced(target, Rows(spectra.values, y, names), _split(spectra, names), all(groups))


def check_enough(rows: Rows, target: str) -> None:
    if (count := len(set(rows.groups))) < FEWEST_GROUPS:
        what = "samples" if count == len(rows) else "groups of samples"
        raise InputError(f"too few to calibrate from: {count} {what}, and it takes at least {FEWEST_GROUPS}")
    if len(set(rows.y)) < 2:
        raise InputError(f"every sample has the same {target}")
    if rows.y.dtype.kind == "U":
        label, count = Counter(label for label, _ in set(zip(rows.y.tolist(), rows.groups, strict=True))).most_common()[
            -1
        ]
        if count < FEWEST_PER_CLASS:
            raise InputError(
                f"too few of class {label!r}: {count}, and each needs {FEWEST_PER_CLASS} samples or groups"
            )


def _target(spectra: Spectra, cells: list[str], target: str) -> Labels:
    """Text means classes, under the spelling that comes first. A few words among numbers are slips."""
    values = np.array([number(cell) for cell in cells])
    if (usable := np.abs(values) < 1e15).mean() > 0.5:
        for row in np.flatnonzero(~usable)[:1]:
            raise InputError(f"{spectra.places[row]}: its {target}, {cells[row]!r:.40}, is not a number")
        return values
    spellings: dict[str, str] = {}
    labels = np.array([spellings.setdefault(cell.casefold(), cell) for cell in cells])
    if len(spellings) > min(MOST_CLASSES, max(len(cells) // 2, 2)):
        raise InputError(
            f"{target} holds {len(spellings)} different words, such as {cells[0]!r:.40}: numbers must be bare"
        )
    return labels


def _replicates(samples: list[str], y: Labels) -> Labels:
    """With no groups, scans under one name stay together. So do neighbouring rows with the very same reference."""
    names = np.array([name.casefold() for name in samples])
    if y.dtype.kind == "U" or len(set(names)) < len(names):
        return names
    runs = np.cumsum(np.append(True, y[1:] != y[:-1]))
    return runs.astype(str) if runs[-1] >= FEWEST_GROUPS else names


def _split(spectra: Spectra, groups: Labels) -> Labels | None:
    if not all(cells := spectra.column("split") or [""]):
        return None
    for place, cell in zip(spectra.places, cells, strict=True):
        if cell.casefold() not in _SPLITS:
            raise InputError(f"{place}: split must be cal or test, not {cell!r:.40}")
    is_test = np.array([_SPLITS[cell.casefold()] for cell in cells])
    what, names = (
        ("group", groups) if any(spectra.column("group") or ()) else ("sample", np.char.lower(spectra.samples))
    )
    if both := set(names[is_test]) & set(names[~is_test]):
        raise InputError(f"{what} {min(both)} is in both cal and test, which would flatter the scores")
    return is_test
