"""The one list of built-in estimators, models and metrics.

An entry holds a dotted name. Nothing is imported until it is used, and a study's cache key
covers only the modules of the entries that a job uses.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, Literal

type Kind = Literal["drift", "volatility"]


@dataclass(frozen=True)
class Entry:
    """An estimator class, a model or a metric, and how it may be used.

    Attributes
    ----------
    target : str or object
        "module:name" within the package, or a plugin's object itself.
    options : mapping
        Values that this entry gives to fields of the estimator.
    requires : str, optional
        A third-party module that may not be installed.
    study_only : bool
        Whether to hide it from the fit functions and commands, as for oracles and peers.
    plugin : str, optional
        The file that defines it.
    problem : str, optional
        For a model, "module:name" of the study's `Problem` subclass, if not that of its kind.
    """

    target: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    requires: str | None = None
    study_only: bool = False
    plugin: str | None = None
    problem: str | None = None

    @property
    def module(self) -> str | None:
        """The module of a built-in entry."""
        return None if self.plugin else f"driftvol.{self.target.partition(':')[0]}"

    @property
    def is_available(self) -> bool:
        """Whether the module that it requires is installed."""
        return self.requires is None or find_spec(self.requires) is not None

    def load(self) -> Any:
        """Import the target."""
        return self.target if self.plugin else resolve_name(f"driftvol.{self.target}")


def _define_peer(target: str, requires: str) -> Entry:
    return Entry(f"study.peers.{target}", requires=requires, study_only=True)


def _define_market(name: str) -> Entry:
    return Entry(f"models.markets:{name}", problem="study.problems.volatility:MarketProblem")


FIELD_PROBLEM = "study.problems.vector:FieldProblem"
_FIELD_MODELS = (
    "rotating-trap",
    "cubic-field",
    "cellular-flow",
    "toggle-switch",
    "three-wells",
    "neural-rates",
    "vortex",
    "free-plane",
    "square-box",
    "predator-prey",
    "duffing",
    "thomas",
    "oscillator",
    "van-der-pol",
)
_LIKELIHOOD = "volatility.likelihood.estimator:LikelihoodEstimator"
_MELLIN = "volatility.mellin.estimator:MellinEstimator"

# The first of each kind is the default. If it lacks a given option, the fit functions use the
# first entry that has all the given options.
ESTIMATORS: dict[Kind, dict[str, Entry]] = {
    "drift": {
        "gp": Entry("drift.estimator:GaussianProcessEstimator"),
        "nw-loocv": Entry("drift.kernel.estimator:LoocvEstimator"),
        "nw-pco": Entry("drift.kernel.estimator:PcoEstimator"),
        "nw-oracle": Entry("study.oracles.drift:BandwidthOracle", study_only=True),
        "pygam": _define_peer("drift:PygamEstimator", "pygam"),
        "scipy-spline": _define_peer("drift:BinnedSplineEstimator", "scipy"),
        "kernelsmooth": _define_peer("drift:KernelsmoothEstimator", "kernelsmooth"),
        "sfi-oracle": _define_peer("sfi:SfiOracle", "SFI"),
        "sfi-clean-oracle": _define_peer("sfi:CleanSfiOracle", "SFI"),
        "sfi-field-oracle": _define_peer("sfi:SfiFieldOracle", "SFI"),
    },
    "volatility": {
        "state-space": Entry("volatility.state_space.estimator:StateSpaceEstimator"),
        "likelihood": Entry(_LIKELIHOOD),
        "mellin": Entry(_MELLIN),
        "likelihood-single": Entry(_LIKELIHOOD, {"block": 1}, study_only=True),
        "mellin-literal": Entry(_MELLIN, {"cutoff": "literal"}, study_only=True),
        "mellin-general": Entry(_MELLIN, {"cutoff": "general"}, study_only=True),
        "mellin-general-literal": Entry(_MELLIN, {"cutoff": "general-literal"}, study_only=True),
        "mellin-oracle": Entry("study.oracles.volatility:CutoffOracle", study_only=True),
        "mellin-direct": Entry("study.oracles.volatility:DirectMellinEstimator", study_only=True),
        "arch": _define_peer("volatility:GarchEstimator", "arch"),
    },
}

MODELS: dict[Kind, dict[str, Entry]] = {
    "drift": {
        "model1": Entry("models.diffusion:MODEL1"),
        "model2": Entry("models.diffusion:MODEL2"),
        "model3": Entry("models.diffusion:MODEL3"),
        "model4": Entry("models.diffusion:MODEL4"),
        "kink": Entry("models.diffusion:KINK"),
        "step": Entry("models.diffusion:STEP"),
        "double-well": Entry("models.diffusion:DOUBLE_WELL"),
        "logistic": Entry("models.diffusion:LOGISTIC"),
        "bump": Entry("models.diffusion:BUMP"),
        "ou": Entry("models.tracks:ORNSTEIN_UHLENBECK"),
        "shallow-well": Entry("models.tracks:SHALLOW_WELL"),
        "saturating": Entry("models.tracks:SATURATING"),
        "geometric": Entry("models.tracks:GEOMETRIC"),
        "square-root": Entry("models.tracks:SQUARE_ROOT"),
        "population": Entry("models.tracks:POPULATION"),
        "free": Entry("models.tracks:FREE"),
        "counts": Entry("models.tracks:COUNTS"),
        "student-steps": Entry("models.tracks:STUDENT_STEPS"),
        "morse": Entry("models.tracks:MORSE"),
        "gene-switch": Entry("models.tracks:GENE_SWITCH"),
        "box": Entry("models.tracks:BOX"),
        "allee": Entry("models.tracks:ALLEE"),
        "washboard": Entry("models.tracks:WASHBOARD"),
        **{
            name: Entry(f"models.hidden:{name.upper().replace('-', '_')}")
            for name in (
                "stationary",
                "mobile",
                "pulses",
                "jumping-well",
                "forced",
                "forced-well",
                "seasonal",
            )
        },
        **{
            name: Entry(f"models.fields:{name.upper().replace('-', '_')}", problem=FIELD_PROBLEM)
            for name in _FIELD_MODELS
        },
    },
    "volatility": {
        "exp-ou": Entry("models.variance:EXP_OU"),
        "cir": Entry("models.variance:CIR"),
        "exp-cir": Entry("models.variance:EXP_CIR"),
        "two-regime": Entry("models.variance:TWO_REGIME"),
        "two-factor": Entry("models.variance:TWO_FACTOR"),
        "three-regime": Entry("models.variance:THREE_REGIME"),
        "inverse-gamma": Entry("models.variance:INVERSE_GAMMA"),
        "skewed": Entry("models.variance:SKEWED"),
        "cyclic": Entry("models.variance:CYCLIC"),
        "log-normal": _define_market("LOG_NORMAL"),
        "leverage": _define_market("LEVERAGE"),
        "student-t": _define_market("STUDENT_T"),
        "jumps": _define_market("JUMPS"),
        "stale": _define_market("STALE"),
        "long-memory": _define_market("LONG_MEMORY"),
        "heston": _define_market("HESTON"),
        "sharp-regimes": _define_market("SHARP_REGIMES"),
        "logistic-t": _define_market("LOGISTIC"),
        "bursts": _define_market("BURSTS"),
        "cascade": _define_market("CASCADE"),
        "bounded": _define_market("BOUNDED"),
    },
}

_SHARED_METRICS = {
    "ise": Entry("study.metrics.errors:compute_ise"),
    "sup-norm": Entry("study.metrics.errors:compute_sup_norm"),
    "squared-bias": Entry("study.metrics.errors:compute_weighted_error"),
    "variance": Entry("study.metrics.errors:compute_weighted_error"),
}

# Functions (outcome, truth): see study/metrics/errors.py.
METRICS: dict[Kind, dict[str, Entry]] = {
    "drift": {
        **_SHARED_METRICS,
        "coverage": Entry("study.metrics.drift_bands:compute_coverage"),
        "weighted-risk": Entry("study.metrics.kernel_risks:compute_weighted_risk"),
        "kernel-risks": Entry("study.metrics.kernel_risks:compute_kernel_risks"),
        "diffusion": Entry("study.metrics.drift:compute_diffusion_metrics"),
        "feature-coverage": Entry("study.metrics.drift:compute_feature_coverage"),
        "derived-coverage": Entry("study.metrics.drift:compute_derived_coverage"),
        "model-check": Entry("study.metrics.drift:compute_check_failure"),
        "components": Entry("study.metrics.drift:list_found_components"),
        "fixed-points": Entry("study.metrics.drift:find_significant_trap"),
        "oscillator": Entry("study.metrics.oscillator:compute_oscillator_errors"),
    },
    "volatility": {
        **_SHARED_METRICS,
        "coverage": Entry("study.metrics.density_bands:compute_coverage"),
        "weighted-risk": Entry("study.metrics.mellin_risks:compute_weighted_risk"),
        "mellin-risks": Entry("study.metrics.mellin_risks:compute_stochastic_terms"),
        "law": Entry("study.metrics.volatility:compute_law_metrics"),
        "path": Entry("study.metrics.volatility:compute_path_metrics"),
    },
}

NOISE_LAWS = {
    name: Entry(f"volatility.mellin.noise_laws:{name.upper()}")
    for name in ("gamma", "beta", "uniform", "lognormal", "pareto")
}

# Optional settings of a study that alter the simulated dataset, applied in this order. Each is a
# function (dataset, value, truth, rng) -> dataset. The annotation of `value` validates the config.
SETTINGS: dict[Kind, dict[str, Entry]] = {
    "drift": {
        "frame_average": Entry("study.problems.recording:average_frames"),
        "relative_noise": Entry("study.problems.recording:add_relative_noise"),
        "centre_spread": Entry("study.problems.recording:shift_paths"),
        "trend": Entry("study.problems.recording:add_trend"),
        "field_of_view": Entry("study.problems.recording:limit_field_of_view"),
        "resolution": Entry("study.problems.recording:round_states"),
        "burst_gap": Entry("study.problems.recording:keep_bursts"),
    },
    "volatility": {},
}

_PROBLEMS = {
    "drift": "study.problems.drift:DriftProblem",
    "volatility": "study.problems.volatility:VolatilityProblem",
}


def get_problem_entry(kind: Kind, model: Entry) -> Entry:
    """Get the entry of the class that simulates and scores the samples of `model` in a study."""
    return Entry(model.problem or _PROBLEMS[kind])
