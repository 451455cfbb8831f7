"""How well the twin has forecast this cellar's latest batches, and how much that widens or narrows its intervals."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fermtwin.twin.schema.lessons import Lesson

SCORED_BATCHES = 30
COVERAGE = 0.9
UNCHANGED_BATCHES = 2  # "The intervals are right" counts as this many batches.
NARROWEST, WIDEST = 0.7, 3.0


class Widening(NamedTuple):
    """The factors on the intervals of the outlook, and of a sensor's next 12 hours."""

    outlook: float = 1.0
    twelve_hours: float = 1.0


class CellarScore(NamedTuple):
    """The outlook's mean error one, two and four days ahead, over the latest batches."""

    batches: int
    error_plato: float
    inside_share: float
    # The golden batch needs earlier batches, so these two are of the batches that had some.
    compared_error_plato: float | None
    golden_error_plato: float | None


def cellar_score(lessons: Sequence[Lesson]) -> CellarScore | None:
    scores = [lesson.score for lesson in lessons if lesson.score][-SCORED_BATCHES:]
    if not scores:
        return None
    pairs = [(one.error_plato, one.golden_error_plato) for one in scores if one.golden_error_plato is not None]
    ours, golden = np.mean(pairs, axis=0).round(2).tolist() if pairs else (None, None)
    error_plato, inside_share = fmean(one.error_plato for one in scores), fmean(one.inside_share for one in scores)
    return CellarScore(len(scores), round(error_plato, 2), round(inside_share, 2), ours, golden)


def widening_of(lessons: Sequence[Lesson], by_hand: bool) -> Widening:
    """Return the factors that would have made the intervals hold 90 % (split conformal calibration), cautiously."""
    scores = [lesson.score for lesson in lessons if lesson.score and lesson.by_hand == by_hand][-SCORED_BATCHES:]
    return Widening(
        _factor([one.outlook_ratios for one in scores if one.outlook_ratios]),
        _factor([one.twelve_hour_ratios for one in scores if one.twelve_hour_ratios]),
    )


def _factor(batches: Sequence[list[float]]) -> float:
    """Each batch counts once, so that a faulty one moves the factor by one batch's share and no more."""
    if not batches:
        return 1.0
    ratios = np.array([ratio for batch in batches for ratio in batch])
    counts = np.array([len(batch) for batch in batches])
    order = np.argsort(ratios, kind="stable")
    shares = np.cumsum(np.repeat(1 / counts, counts)[order]) / len(batches)
    needed = np.clip(ratios[order][shares.searchsorted(COVERAGE - 1e-9)], NARROWEST**2, WIDEST)
    return round(max(float(needed ** (len(batches) / (len(batches) + UNCHANGED_BATCHES))), NARROWEST), 2)
