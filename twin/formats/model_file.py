"""Writes and reads trained models as safetensors files, with a header of their format, version and checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fermtwin.twin.errors import InputError

MAX_FILE_BYTES = 50_000_000

Weights = Mapping[str, np.ndarray]


def checksum(weights: Weights) -> str:
    """Return a short hash of the weights, by which a damaged file is noticed."""
    return hashlib.sha256(_serialised(weights)).hexdigest()[:12]


def write_model(path: Path, kind: str, version: int, weights: Weights, about: Mapping[str, Any]) -> None:
    """Save a model of this `kind`. `about` records how it was made."""
    header = {"format": f"fermtwin-{kind}", "version": version, "checksum": checksum(weights), "about": about}
    path.write_bytes(_serialised(weights, {"fermtwin": json.dumps(header)}))


def read_model(path: Path, kind: str, version: int) -> tuple[Weights, dict[str, Any]]:
    """Return a model's weights and the record of how it was made, or raise `InputError` if the file is unusable."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path.name} is not a fermtwin model: it is larger than {MAX_FILE_BYTES:,} bytes")
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {}).get("fermtwin", "{}"))
            # Without a copy the file would stay mapped into memory, and Windows could not replace or delete it.
            weights = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"{path.name}: cannot read the model: {error.strerror or error}") from None
    except (SafetensorError, TypeError, json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path.name} is damaged, or not a fermtwin model: {error}") from None
    if not isinstance(header, dict) or header.get("format") != f"fermtwin-{kind}":
        raise InputError(f"{path.name} is not a fermtwin {kind} model")
    if header.get("version") != version:
        raise InputError(f"{path.name} has model format {header.get('version')!r}, and this fermtwin reads {version}")
    are_numbers = all(np.isfinite(weight).all() for weight in weights.values())
    if checksum(weights) != header.get("checksum") or not are_numbers:
        raise InputError(f"{path.name} is damaged: its weights do not match their checksum, or are not numbers")
    return weights, header.get("about", {})


def _serialised(weights: Weights, metadata: dict[str, str] | None = None) -> bytes:
    # safetensors stores an array's memory as it lies, whatever its strides.
    return save({name: np.ascontiguousarray(weights[name]) for name in sorted(weights)}, metadata)
