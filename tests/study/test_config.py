import pytest
from workflows import PLUGIN, ROOT, merge_config

from driftvol.study.design.config import Config


@pytest.mark.parametrize("preset", sorted(ROOT.glob("workflow/presets/*")), ids=lambda p: p.stem)
def test_presets_are_valid(preset):
    assert Config(merge_config(preset)).to_json() != Config(merge_config()).to_json()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sed": 1}, "sed: unknown key"),
        ({"drift": {"models": ["modle1"]}}, "drift.models: 'modle1' .did you mean model1"),
        ({"drift": {"methods": ["mellin"]}}, "drift.methods: 'mellin'"),
        ({"drift": {"replications": 1}}, "drift.replications: .* not 1"),
        ({"drift": {"t0": 5}}, "t0"),
        ({"drift": {"noise": True}}, "drift.noise: must be a number"),
        ({"drift": {"sizes": [True]}}, "drift.sizes.0: must be a number"),
        ({"drift": {"sweep": {"nois": [0.1]}}}, "drift.sweep.nois: unknown key"),
        ({"drift": {"sweep": {"noise": [0.1, -1]}}}, "drift.sweep.noise: .* not -1"),
        ({"drift": {"metrics": ["supnorm"]}}, "drift.metrics: .*did you mean sup-norm"),
        ({"drift": {"methods": [{"name": "gp", "chi": 1}]}}, "parameters of gp: 'chi'"),
        ({"drift": {"methods": [{"name": "nw-pco", "overfit": -1}]}}, "overfit must be positive"),
        ({"drift": {"models": [{"name": "model1", "start": []}]}}, "start: a grid needs"),
        ({"drift": {"models": [{"name": "model1", "start": "low"}]}}, "models: model1, start=low"),
        ({"volatility": {"models": [{"name": "cir", "shape": -1}]}}, "shape must be positive"),
        ({"volatility": {"models": [{"name": "exp-ou", "reversion": [[1, 0], [0, -1]]}]}}, "eigen"),
        ({"volatility": {"noise": "gama"}}, "volatility.noise: 'gama' .did you mean gamma"),
        ({"volatility": {"noise": {"name": "beta", "a": 0}}}, "volatility.noise: a must be"),
        ({"volatility": {"noise": "beta", "zeros": 0.1}}, "zeros must be 0 when noise"),
        ({"volatility": {"dt": -0.1}}, "volatility.dt"),
        ({"volatility": {"sizes": [300]}}, "volatility.sizes: 300 .* 536"),
        ({"volatility": {"sizes": [10**9]}}, "volatility.sizes"),
        ({"plot": {"volatility_sizes": [1, 2]}}, "plot.volatility_sizes"),
        ({"plugins": ["absent.py"]}, "absent.py"),
        ({"compare": [{"name": "a", "kind": "drift", "zeros": 0.1}]}, "compare.a.zeros: unknown"),
    ],
)
def test_an_invalid_config_error_names_the_key(overrides, message):
    with pytest.raises(ValueError, match=message):
        Config(merge_config(**overrides))


def test_numeric_strings_are_parsed():
    section = {"chi": "1e-3", "methods": [{"name": "mellin", "chi": "1e-2"}]}
    study = Config(merge_config(volatility=section)).studies["volatility"]
    assert (study.settings["chi"], study.methods[0].parameters) == (0.001, {"chi": 0.01})


def test_plugins_are_added_only_to_scenarios_with_default_samples():
    scenarios = [
        {"name": "plain", "kind": "drift"},
        {"name": "vector", "kind": "drift", "models": ["vortex"]},
        {"name": "padded", "kind": "drift", "field_of_view": 2},
        {"name": "listed", "kind": "drift", "field_of_view": 2, "methods": ["polynomial"]},
    ]
    config = Config(merge_config(plugins=[str(PLUGIN)], compare=scenarios, theory=[]))
    methods = {
        name: [method.name for method in study.methods] for name, study in config.studies.items()
    }
    plugin_studies = [name for name in methods if "polynomial" in methods[name]]
    assert plugin_studies == ["drift", "plain", "listed"]
