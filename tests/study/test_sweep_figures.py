import pytest
from workflows import run_study

from driftvol.study.report import sweep_figures


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    methods = ["nw-pco", {"name": "nw-loocv", "bandwidth": [0.05, 0.1]}]
    overrides = {"sizes": [10, 20], "sweep": {"horizon": [2, 3], "noise": [0, 0.01, 0.02]}}
    directory = tmp_path_factory.mktemp("sweep")
    return run_study(directory, methods=methods, replications=2, **overrides)[0]


def test_each_level_of_the_other_factors_has_a_panel(summary):
    panels = sweep_figures.draw_sweep(summary, "noise").axes
    levels = [axes.get_title().splitlines()[-1] for axes in panels]
    assert levels == [f"horizon={horizon}, N={size}" for horizon in (2, 3) for size in (10, 20)]
    cells = [
        summary.get_cell(f"model3, horizon=3, noise={noise}", 10, "nw-pco")
        for noise in (0, 0.01, 0.02)
    ]
    assert len(panels[2].containers) == 3
    means = [cell.loss.mean() for cell in cells]
    assert panels[2].containers[0][0].get_ydata() == pytest.approx(means)


def test_a_factor_with_too_many_levels_stays_in_the_panel(summary, monkeypatch):
    monkeypatch.setattr(sweep_figures, "MAX_FACETS", 2)
    figure = sweep_figures.draw_sweep(summary, "size")
    assert [len(axes.containers) for axes in figure.axes] == [9, 9]
    assert figure.legends[0].get_texts()[0].get_text() == "NW, PCO, noise=0"
