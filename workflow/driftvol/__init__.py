"""The drift of a diffusion from paths, and the law of stochastic volatility from prices."""

# Lazy, so that `driftvol --help` and each job load only what they need.
lazy from importlib.metadata import version as _version

lazy from driftvol.api.density.fit import DensityFit
lazy from driftvol.api.density.function import fit_density
lazy from driftvol.api.drift.fit import DriftFit, VectorFit
lazy from driftvol.api.drift.functions import fit_drift, fit_drift_by_group
lazy from driftvol.api.fit import load_fit
lazy from driftvol.api.volatility.backtest import VolatilityBacktest, backtest_volatility
lazy from driftvol.api.volatility.fit import VolatilityFit
lazy from driftvol.api.volatility.function import fit_volatility
lazy from driftvol.errors import InputError
lazy from driftvol.estimator import Estimator
lazy from driftvol.models.diffusion import DriftModel
lazy from driftvol.models.fields import FieldModel
lazy from driftvol.models.variance import VolatilityModel
lazy from driftvol.options import define_option
lazy from driftvol.plugins.methods import DriftMethod, Estimate, Metric, VolatilityMethod
lazy from driftvol.volatility.mellin.noise_laws import NoiseLaw

__all__ = [
    "DensityFit",
    "DriftFit",
    "DriftMethod",
    "DriftModel",
    "Estimate",
    "Estimator",
    "FieldModel",
    "InputError",
    "Metric",
    "NoiseLaw",
    "VectorFit",
    "VolatilityBacktest",
    "VolatilityFit",
    "VolatilityMethod",
    "VolatilityModel",
    "backtest_volatility",
    "define_option",
    "fit_density",
    "fit_drift",
    "fit_drift_by_group",
    "fit_volatility",
    "load_fit",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return _version("driftvol")
    raise AttributeError(f"module 'driftvol' has no attribute {name!r}")
