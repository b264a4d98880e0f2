"""Which method a call gets without `method=`. A new option must not change an entry here."""

import pytest

from driftvol.api.methods import list_methods, select_method
from driftvol.options import list_options

METHOD_BY_OPTION = {
    "drift": {
        **dict.fromkeys(
            ["scheme", "noise", "noise_deviation", "exposure", "period", "order", "components"],
            "gp",
        ),
        **dict.fromkeys(["covariates", "season", "formula"], "gp"),
        **dict.fromkeys(["bandwidth", "density_bandwidth", "density_floor", "kernel"], "nw-loocv"),
        **dict.fromkeys(["overfit", "weight"], "nw-pco"),
    },
    "volatility": {
        **dict.fromkeys(["correlation", "high_low"], "state-space"),
        "block": "likelihood",
        **dict.fromkeys(["cutoff", "chi", "c"], "mellin"),
    },
}


@pytest.mark.parametrize("kind", METHOD_BY_OPTION)
def test_every_option_alone_selects_its_pinned_method(kind):
    entries = list_methods(kind)
    options = {option for entry in entries.values() for option in list_options(entry.load())}
    assert {option: select_method(entries, {option}) for option in options} == METHOD_BY_OPTION[
        kind
    ]


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("drift", set(), "gp"),
        ("drift", {"scheme", "bandwidth"}, "nw-loocv"),
        ("drift", {"bandwidth", "overfit"}, "nw-pco"),
        ("volatility", set(), "state-space"),
        ("volatility", {"correlation", "block"}, "likelihood"),
        ("volatility", {"correlation", "cutoff"}, "mellin"),
    ],
)
def test_several_options_or_none_select_their_pinned_method(kind, options, expected):
    assert select_method(list_methods(kind), options) == expected
