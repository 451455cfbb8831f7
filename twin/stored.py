"""Lets pydantic write arrays into a checkpoint, exactly and without pickling."""

import base64
from array import array
from collections.abc import MutableSequence
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from fermtwin.twin.units import Array

STATE_VERSION = 1  # of a cellar's checkpoint. One of another version is rebuilt from the inputs
TANK_PREFIX, STATUS_PREFIX = "tank:", "status:"  # of its keys


def _write(values: Any) -> str:
    return base64.b64encode(np.asarray(values, "<f8").tobytes()).decode()


def _read(text: Any) -> Array:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(float)


Vector = Annotated[Array, PlainValidator(_read), PlainSerializer(_write)]
Floats = Annotated[
    MutableSequence[float], PlainValidator(lambda text: array("d", _read(text).tobytes())), PlainSerializer(_write)
]
