import pytest
import yaml
from jsonschema import Draft202012Validator
from workflows import ROOT

from driftvol.study.design.schema import format_schema

SCHEMA = (ROOT / "workflow/schemas/config.schema.yaml").read_text()
VALIDATOR = Draft202012Validator(yaml.safe_load(SCHEMA))


def test_the_schema_is_current():
    assert format_schema() == SCHEMA, "see driftvol/study/design/schema.py for the command"


@pytest.mark.parametrize(
    "name", ["config.yaml", "tests/released/config.yaml", "workflow/presets/quick.yaml"]
)
def test_the_schema_accepts_whole_and_partial_configs(name):
    assert list(VALIDATOR.iter_errors(yaml.safe_load((ROOT / name).read_text()))) == []


@pytest.mark.parametrize(
    "config",
    [
        {"drift": {"replicatons": 4}},
        {"drift": {"replications": 1}},
        {"drift": {"on_error": "ignore"}},
        {"volatility": {"dt": 0}},
        {"compare": [{"name": "a", "kind": "drift", "zeros": 0.1}]},
    ],
)
def test_the_schema_rejects_unknown_keys_and_impossible_values(config):
    assert not VALIDATOR.is_valid(config)
