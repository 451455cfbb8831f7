"""The service's Prometheus metrics. Tanks' gauges are read from their state at each scrape, so a restart loses none."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest

from fermtwin.control.cellar.deliveries import AlertDelivery
from fermtwin.control.cellar.status import BatchStatus
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.twin.profiles.scores import CellarScore
from fermtwin.twin.schema.outputs import Output

_JSON = json.JSONEncoder(ensure_ascii=False)
_OUTPUT_TYPES = ("forecast", "alert", "proposal", "setpoint", "rejected")
_GAUGES = {
    "ready": "1 while this worker serves its tanks in full",
    "outage": "1 for each part that is failing",
    "lag_messages": "Inputs not yet processed",
    "clock_timestamp_seconds": "The time of a partition's latest tick",
    "alert_active": "Standing alerts: 1, or 0 once acknowledged",
    "score_batches": "How many of the cellar's latest ended batches the score is over",
    "score_error_plato": "Mean error of their gravity forecasts one, two and four days ahead",
    "score_inside_ratio": "Share of their gravities inside the forecasts' 90 % intervals",
    "score_golden_error_plato": "Mean error of the golden batch, on those that had earlier batches to go by",
    "score_compared_error_plato": "Mean error of the twin, on those same batches",
    "chiller_capacity_watts": "The cooling that a chiller can give",
    "chiller_forecast_peak_watts": "The peak of its median load in the next 72 h, if each tank went on by itself",
    "tank_info": "The running batch, and its mode",
    "tank_pitch_timestamp_seconds": "When the batch was pitched",
    "tank_reading_timestamp_seconds": "When its gravity, or with none anything, was last measured",
    "tank_reading_age_seconds": "Since then, by the twin's clock",
    "tank_gravity_plato": "Latest gravity, apparent",
    "tank_temperature_celsius": "Latest temperature",
    "tank_setpoint_celsius": "The setpoint in force, as read back",
    "tank_ph": "Latest pH",
    "tank_forecast_gravity_plato": "Median gravity forecast for 12 h ahead",
    "tank_finish_timestamp_seconds": "Median forecast of the finish",
}
_GAUGE_BY_LEVEL = {
    "plato": "tank_gravity_plato",
    "temp_c": "tank_temperature_celsius",
    "setpoint_c": "tank_setpoint_celsius",
    "ph": "tank_ph",
}


class Metrics:
    """One worker's counters, and the page that shows them beside its tanks' gauges."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.inputs = Counter("fermtwin_inputs", "Messages taken from the inputs topic", registry=registry)
        self._outputs = Counter("fermtwin_outputs", "Outputs published", ["type"], registry=registry)
        self._rejected = Counter("fermtwin_rejected", "Inputs rejected", registry=registry)
        self.gateway_messages = Counter(
            "fermtwin_gateway_messages", "Messages from devices", ["result"], registry=registry
        )
        self.notices = Counter("fermtwin_notices", "Attempts to notify people", ["result"], registry=registry)
        # Each series starts at 0, so that its first increase can be seen.
        for result in ("ok", "failed"):
            self.gateway_messages.labels(result)
            self.notices.labels(result)
        self.processing_seconds = Histogram(
            "fermtwin_processing_duration_seconds", "From a batch of inputs to its outputs", registry=registry
        )
        for kind in _OUTPUT_TYPES:
            self._outputs.labels(kind)
        ProcessCollector(registry=registry)

    def count_outputs(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._outputs.labels(output.type).inc()
            if output.type == "rejected":
                self._rejected.inc()

    def render(
        self, statuses: Mapping[int, PartitionStatus], lags: Mapping[int, int], ready: bool, outages: Iterable[str]
    ) -> bytes:
        """Return every metric in Prometheus's text format.

        Gauges are written as text here: for 10,000 tanks the client library takes seconds, and stalls the worker.
        """
        samples: dict[str, list[str]] = {name: [] for name in _GAUGES}  # Each is the text after its gauge's name.
        samples["ready"].append(f" {ready:d}")
        samples["outage"] += [f"{{part={_quoted(part)}}} 1" for part in outages]
        samples["lag_messages"] += [f'{{partition="{number}"}} {count}' for number, count in lags.items()]
        for number, status in statuses.items():
            _add_partition_samples(samples, number, status)
        if statuses:  # Every partition has the same score.
            for name, value in _score_gauges(statuses[min(statuses)].score).items():
                samples[name].append(f" {value}")
        lines = []
        for name, meaning in _GAUGES.items():
            lines.append(f"# HELP fermtwin_{name} {meaning}\n# TYPE fermtwin_{name} gauge\n")
            lines += [f"fermtwin_{name}{sample}\n" for sample in samples[name]]
        return generate_latest(self._registry) + "".join(lines).encode()


def _add_partition_samples(samples: dict[str, list[str]], number: int, status: PartitionStatus) -> None:
    """Add the samples of a partition, of its chillers, and of each of its running batches."""
    if status.now:
        samples["clock_timestamp_seconds"].append(f'{{partition="{number}"}} {status.now.timestamp()}')
    for notice in status.notices:
        chiller_id = notice.alert.chiller_id
        label = f'partition="{number}"' if chiller_id is None else f"chiller_id={_quoted(chiller_id)}"
        samples["alert_active"] += _alert_samples(label, [notice])
    for chiller in status.chillers:
        label = f"chiller_id={_quoted(chiller.chiller_id)}"
        samples["chiller_capacity_watts"].append(f"{{{label}}} {1000 * chiller.capacity_kw:.0f}")
        if chiller.peak_kw is not None:
            samples["chiller_forecast_peak_watts"].append(f"{{{label}}} {1000 * chiller.peak_kw:.0f}")
    for tank in status.tanks:
        if batch := tank.batch:
            label = f"tank_id={_quoted(tank.tank_id)}"
            info_labels = f'{label},batch_id={_quoted(batch.batch_id)},mode="{batch.mode}"'
            samples["tank_info"].append(f"{{{info_labels}}} 1")
            samples["alert_active"] += _alert_samples(label, tank.notices)
            for name, value in _batch_gauges(batch, status.now or batch.pitched):
                samples[name].append(f"{{{label}}} {value}")


def _score_gauges(score: CellarScore | None) -> dict[str, float]:
    """Return the value of each gauge that is known of the cellar's score."""
    if score is None:
        return {"score_batches": 0}
    gauges = {
        "score_batches": score.batches,
        "score_error_plato": score.error_plato,
        "score_inside_ratio": score.inside_share,
        "score_golden_error_plato": score.golden_error_plato,
        "score_compared_error_plato": score.compared_error_plato,
    }
    return {name: value for name, value in gauges.items() if value is not None}


def _quoted(text: str) -> str:
    return _JSON.encode(text)  # For printable text, JSON has the same escapes as Prometheus.


def _alert_samples(label: str, notices: Iterable[AlertDelivery]) -> list[str]:
    return [
        f'{{{label},kind="{notice.alert.kind}",severity="{notice.alert.severity}"}} {not notice.acknowledged:d}'
        for notice in notices
        if notice.stands
    ]


def _batch_gauges(batch: BatchStatus, now: datetime) -> Iterator[tuple[str, float]]:
    """Yield the name and value of each gauge that is known of a batch. A level that is too old is left out."""
    levels = batch.levels_at(now)
    yield from ((_GAUGE_BY_LEVEL[name], level.value) for name, level in levels.items())
    yield "tank_pitch_timestamp_seconds", batch.pitched.timestamp()
    if batch.read_at:
        yield "tank_reading_timestamp_seconds", batch.read_at.timestamp()
        yield "tank_reading_age_seconds", max((now - batch.read_at).total_seconds(), 0)
    if "plato" in levels and batch.forecast_12h_plato is not None:
        yield "tank_forecast_gravity_plato", batch.forecast_12h_plato
    if "plato" in levels and batch.finish:
        yield "tank_finish_timestamp_seconds", batch.finish.median.timestamp()
