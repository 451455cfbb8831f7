"""Made-up spectra that obey Beer's law, so the right wavelengths and answers are known.

They stand in for nitrogen and for beer authenticity, of which we know no public spectra.
"""

import numpy as np

AXIS = np.linspace(900, 1700, 81)
PEAKS = {"alcohol": (1180, 0.010), "extract": (1420, 0.008), "fan": (1580, 0.0002)}
RANGES = {"alcohol": (0, 7), "extract": (3, 13), "fan": (80, 260)}


def scanned(amounts, seed=0, noise=2e-4):
    """Water, each substance's peak, and a baseline that wanders."""
    random, count = np.random.default_rng(seed), len(amounts["alcohol"])
    values = 0.5 * np.exp(-(((AXIS - 1450) / 150) ** 2)) + random.normal(0, 0.01, (count, 1))
    for name, (centre, height) in PEAKS.items():
        values += height * np.outer(amounts[name], np.exp(-(((AXIS - centre) / 25) ** 2)))
    return values + random.normal(0, noise, values.shape)


def drawn(count, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.uniform(*span, count).round(2) for name, span in RANGES.items()}


def write(path, values, axis=AXIS, **columns):
    columns = {"sample": [f"s{row}" for row in range(len(values))]} | columns
    rows = [[*columns, *(f"{point:g}" for point in axis)]]
    rows += [
        [*(str(cells[row]) for cells in columns.values()), *(f"{one:.6f}" for one in values[row])]
        for row in range(len(values))
    ]
    path.write_text("\n".join(map(",".join, rows)) + "\n")
    return path


def beers(path, count=30, seed=0, **columns):
    amounts = drawn(count, seed)
    return write(path, scanned(amounts, seed), **amounts | columns)
