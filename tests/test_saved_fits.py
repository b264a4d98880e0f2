"""Fits that version 0.2.0 saved give the values that they gave then. See released/fits/."""

import json
from pathlib import Path

import pytest
from released.fits.documented_values import evaluate_fit

from driftvol import load_fit

FILES = sorted((Path(__file__).parent / "released/fits").glob("*.npz"))
# The filter of the volatility works in float32, whose rounding depends on the processor.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-12


def flatten_values(value, path=""):
    """Map the path of each number, text or empty container in nested JSON to its value."""
    if not (isinstance(value, dict | list) and value):
        return {path: str(value) if isinstance(value, dict | list) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        leaf_path: leaf
        for key, item in items
        for leaf_path, leaf in flatten_values(item, f"{path}/{key}").items()
    }


def assert_released_values(fit, file):
    expected = flatten_values(json.loads(file.with_suffix(".json").read_text()))
    tolerances = {"rel": RELATIVE_TOLERANCE, "abs": ABSOLUTE_TOLERANCE, "nan_ok": True}
    assert flatten_values(evaluate_fit(fit)) == pytest.approx(expected, **tolerances)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_released_fit_gives_its_released_values(file):
    assert_released_values(load_fit(file), file)
