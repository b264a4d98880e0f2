import pytest
from workflows import run_study

from driftvol.plotting.style import apply_style
from driftvol.study.report.comparison_figures import draw_scenario


def test_a_single_method_shows_its_mise(tmp_path):
    summary, _ = run_study(tmp_path)
    (points,) = draw_scenario(summary).axes[0].containers
    assert points[0].get_xdata() == pytest.approx([summary.cells[0].loss.mean()])


def test_a_legend_of_long_labels_fits_the_figure(tmp_path):
    variants = {"name": "nw-pco", "overfit": 0.005, "density_floor": [0.001, 0.002, 0.003]}
    summary, _ = run_study(tmp_path, methods=["gp", variants])
    with apply_style():
        figure = draw_scenario(summary)
        figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width <= figure.bbox.width
