"""Prometheus metrics. Tanks' gauges are read from their state at each scrape, so a restart loses none."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest

from fermtwin.control.status import TankStatus
from fermtwin.services.stream.topics import OUTPUTS
from fermtwin.twin.outputs import Output

_GAUGES = {
    "ready": "1 while this worker serves its tanks in full",
    "lag_messages": "Inputs not yet processed",
    "alert_active": "Standing alerts",
    "tank_hours": "Hours since the pitch",
    "tank_plato": "Latest gravity, apparent °P",
    "tank_temp_c": "Latest temperature, °C",
    "tank_ph": "Latest pH",
    "tank_reading_timestamp_seconds": "When the tank was last measured",
    "tank_forecast_12h_plato": "Median gravity forecast for 12 h ahead",
    "tank_finish_hours": "Median forecast of the finish, in hours since the pitch",
}


class Sight(NamedTuple):
    """A partition's tanks, and its clock."""

    now: datetime | None = None
    tanks: Sequence[TankStatus] = ()


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.inputs = Counter("fermtwin_inputs", "Messages taken from the inputs topic", registry=registry)
        self._outputs = Counter("fermtwin_outputs", "Outputs published", ["type"], registry=registry)
        self._rejected = Counter("fermtwin_rejected", "Inputs rejected", registry=registry)
        self.seconds = Histogram("fermtwin_batch_seconds", "From a batch of inputs to its outputs", registry=registry)
        for kind in OUTPUTS:
            self._outputs.labels(kind)
        ProcessCollector(registry=registry)

    def count(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._outputs.labels(output.type).inc()
            self._rejected.inc(output.type == "rejected")

    def render(self, sights: Sequence[Sight], lags: Mapping[int, int], ready: bool) -> bytes:
        """Gauges are written as text here: for 10,000 tanks the client library takes seconds, and stalls the worker."""
        samples: dict[str, list[str]] = {name: [] for name in _GAUGES}
        samples["ready"].append(f" {ready:d}")
        samples["lag_messages"] += [f'{{partition="{number}"}} {count}' for number, count in lags.items()]
        for now, tanks in sights:
            for tank in tanks:
                label = "tank_id=" + json.dumps(tank.tank_id, ensure_ascii=False)  # escapes as Prometheus does
                for name, value in _values(tank, now or tank.pitched).items():
                    if value is not None:
                        samples[f"tank_{name}"].append(f"{{{label}}} {value}")
                for kind, severity in tank.alerts.items():
                    samples["alert_active"].append(f'{{{label},kind="{kind}",severity="{severity}"}} 1')
        lines = []
        for name, meaning in _GAUGES.items():
            lines += [f"# HELP fermtwin_{name} {meaning}\n# TYPE fermtwin_{name} gauge\n"]
            lines += [f"fermtwin_{name}{sample}\n" for sample in samples[name]]
        return generate_latest(self._registry) + "".join(lines).encode()


def _values(tank: TankStatus, now: datetime) -> dict[str, float | None]:
    values: dict[str, float | None] = {name: level.value for name, level in tank.levels_at(now).items()}
    if "plato" in values:
        values |= {"forecast_12h_plato": tank.forecast_12h_plato, "finish_hours": tank.finish_hours}
    read_s = tank.read_at.timestamp() if tank.read_at else None
    return values | {"hours": max((now - tank.pitched) / timedelta(hours=1), 0), "reading_timestamp_seconds": read_s}
