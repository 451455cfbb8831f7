"""The names of a checkpoint's entries, and types that let pydantic write arrays into one exactly, with no pickling."""

import base64
from array import array
from collections.abc import MutableSequence
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from fermtwin.twin.chemistry.units import Array

# Of how checkpoints are laid out in Redis and Kafka. The state inside them has a version of its own, and is migrated.
STATE_VERSION = 1
TANK_PREFIX = "tank:"  # of the entries that hold a tank's state
JOURNAL_PREFIX = "journal:"  # of those that hold the readings which it has had since
STATUS_PREFIX = "status:"  # of those that the service keeps beside them, for showing a tank


def _write(values: Any) -> str:
    return base64.b64encode(np.asarray(values, "<f8").tobytes()).decode()


def _read(text: Any) -> Array:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(float)


Vector = Annotated[Array, PlainValidator(_read), PlainSerializer(_write)]
Floats = Annotated[
    MutableSequence[float], PlainValidator(lambda text: array("d", _read(text).tobytes())), PlainSerializer(_write)
]
