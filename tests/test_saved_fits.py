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
    """Yield the path and the value of each number, text and empty container in nested JSON."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten_values(item, f"{path}/{key}")
    else:
        yield path, value


def assert_released_values(fit, file):
    tolerances = {"rel": RELATIVE_TOLERANCE, "abs": ABSOLUTE_TOLERANCE, "nan_ok": True}
    expected = {
        path: pytest.approx(value, **tolerances) if isinstance(value, float) else value
        for path, value in flatten_values(json.loads(file.with_suffix(".json").read_text()))
    }
    assert dict(flatten_values(evaluate_fit(fit))) == expected


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_released_fit_gives_its_released_values(file):
    assert_released_values(load_fit(file), file)
