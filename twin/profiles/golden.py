"""The golden batch, which is how a brewer's spreadsheet forecasts. The twin's own score is kept beside it."""

from collections.abc import Sequence

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.lessons import Lesson

IN_THE_LAG = 0.03  # Under this attenuation, gravity says nothing of how far a batch has come.


def golden_plato(earlier: Sequence[Lesson], og_plato: float, plato: float, hours: float, ahead_h: Array) -> Array:
    """Return the median of the earlier batches' further falls, each from where it had this batch's attenuation."""
    attenuation, falls = 1 - plato / og_plato, []
    for lesson in earlier:
        attenuations = np.maximum.accumulate(1 - np.array(lesson.plato) / lesson.og_plato)
        from_h = float(np.interp(attenuation, attenuations, lesson.hours))
        if attenuation < IN_THE_LAG:
            from_h = min(hours, float(np.interp(IN_THE_LAG, attenuations, lesson.hours)))
        reached = np.interp(from_h + np.append(0, ahead_h), lesson.hours, attenuations)
        falls.append(reached[1:] - reached[0])
    return np.asarray(plato - og_plato * np.median(falls, axis=0))
