"""Fits the curves and the band of each batch or brand, and keeps the reason where there is no fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fermtwin.services.progress import Advance
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.curves.bands import prediction_band
from fermtwin.twin.curves.brands import by_brand, fit_brand
from fermtwin.twin.curves.selection import NoFit, Selection, select_curve
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.schema.ranges import RANGES
from fermtwin.twin.schema.references import Reference

BAND_POINTS = 60


@dataclass(frozen=True)
class FitResult:
    """One batch's or brand's readings, curves and band. `left_out` gives the reason for each unused batch."""

    kind: Literal["batch_id", "brand"]
    name: str
    hours: Array
    plato: Array
    selection: Selection | NoFit
    band: Reference | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    fitted_on: list[str] = field(default_factory=list)  # the labels of a brand's batches that made its band

    def record(self) -> dict[str, Any]:
        """Return the JSON object that `fit --json` prints."""
        record: dict[str, Any] = {"v": 1, self.kind: self.name, "readings": len(self.hours)}
        if isinstance(self.selection, NoFit):
            record |= {"models": {}, "selected": None, "statement": str(self.selection)}
        else:
            models = {name: fit.model_dump() for name, fit in self.selection.models.items()}
            record |= {"models": models, "selected": self.selection.selected, "og_plato": self.selection.og_plato}
        record["band"] = self.band.model_dump(exclude_none=True) if self.band else None
        if self.kind == "brand":
            record["left_out"] = self.left_out
        return record

    def notes(self) -> Iterator[str]:
        """Yield a sentence for a missing curve, and one for each reason that left batches out."""
        if isinstance(self.selection, NoFit):
            yield f"no curve: {self.selection}."
        by_reason = defaultdict(list)
        for batch_id, reason in self.left_out.items():
            by_reason["split" if reason.startswith("split") else reason].append(batch_id)
        for reason, batch_ids in by_reason.items():
            yield f"left out {', '.join(batch_ids)} ({reason})."


def batch_result(log: BatchLog) -> FitResult:
    """Fit one batch's gravity, with a band from the residuals of the chosen curve."""
    hours, plato = map(np.array, log.series("plato"))
    try:
        selection = select_curve(hours, plato, log.started.og_plato)
    except NoFit as refusal:
        return FitResult("batch_id", log.started.batch_id, hours, plato, refusal)
    at_h = np.linspace(hours[0], hours[-1], BAND_POINTS).round(2)
    offsets = prediction_band(at_h, hours, plato - selection.predict(hours), np.arange(len(hours)))
    low, median, high = (selection.predict(at_h) + offsets).clip(*RANGES["plato"]).round(2).tolist()
    band = Reference(batches=1, hours=at_h.tolist(), low=low, median=median, high=high)
    return FitResult("batch_id", log.started.batch_id, hours, plato, selection, band)


def brand_results(logs: Sequence[BatchLog], advance: Advance = lambda share: None) -> list[FitResult]:
    """Fit each brand's pooled batches, and `advance` by its share. The brands with the most batches come first."""
    kept, left_out = by_brand(logs)
    if not kept:
        raise InputError("these logs name no brand: give --column brand=HEADER")
    results = []
    for brand in sorted(kept, key=lambda brand: -len(kept[brand])):
        try:
            fit = fit_brand(kept[brand])
            ids = [log.label for log in kept[brand]]
            results.append(
                FitResult("brand", brand, fit.hours, fit.plato, fit.selection, fit.reference, left_out[brand], ids)
            )
        except NoFit as refusal:
            results.append(FitResult("brand", brand, np.empty(0), np.empty(0), refusal, None, left_out[brand]))
        advance(1 / len(kept))
    return results
