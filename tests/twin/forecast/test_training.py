"""Judging a fine-tuned forecaster, and loading a forecaster's file."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from fermtwin.twin import InputError
from fermtwin.twin.forecast.fine_tuning import FineTuned
from fermtwin.twin.forecast.model import SHIPPED, load_model, shipped_model
from fermtwin.twin.formats.model_file import write_model
from fermtwin.twin.wine.model import SHIPPED_WINE_MODEL


@pytest.mark.parametrize("after", [[0.4, 0.5, 0.7], [0.299, 0.398, 0.497], [0.05, 0.45, 0.55]])
def test_a_loss_a_tiny_gain_or_one_lucky_batch_is_no_better(after):
    assert not FineTuned(shipped_model(), 6, [0.3, 0.4, 0.5], after).better


def write_with_a_flipped_bit(path):
    data = bytearray(SHIPPED.read_bytes())
    data[-1_000] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "cannot read"),
        (lambda path: path.write_bytes(SHIPPED.read_bytes()[:100_000]), "damaged"),
        (write_with_a_flipped_bit, "do not match their checksum"),
        (lambda path: torch.save({"weight": torch.ones(1)}, path), "not a fermtwin model"),
        (lambda path: save_file({"weight": torch.ones(1)}, path), "not a fermtwin forecaster model"),
        (lambda path: save_file({"weight": torch.ones(1).bfloat16()}, path), "not a fermtwin model"),
        (lambda path: path.write_bytes(SHIPPED_WINE_MODEL.read_bytes()), "not a fermtwin forecaster model"),
        (lambda path: write_model(path, "forecaster", 2, shipped_model().weights, {}), "format 2"),
        (lambda path: write_model(path, "forecaster", 1, {"weight": np.ones(1)}, {}), "do not fit"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, make, reason):
    make(tmp_path / "mine.safetensors")
    with pytest.raises(InputError, match=f"^mine.safetensors.*{reason}"):
        load_model(tmp_path / "mine.safetensors")
