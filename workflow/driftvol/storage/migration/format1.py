"""From format 1, which named classes by module path, to format 2."""

from collections.abc import Callable
from typing import Any

import numpy as np

from driftvol.storage.migration.format1_likelihood import migrate_likelihood
from driftvol.storage.migration.format1_state_space import migrate_diagnostics, migrate_state_space
from driftvol.storage.record import Record

# For the classes that keep their fields: the tag, and the constants that have become fields.
_RETAGGED: dict[str, tuple[str, dict[str, Any]]] = {
    "PreprocessingLog": ("log", {}),
    "DriftFitsState": ("drift/groups", {}),
    "VectorFitsState": ("drift/groups", {}),
    "Support": ("drift/support", {}),
    "GridCoordinate": ("drift/grid-coordinate", {}),
    "BinnedSteps": ("drift/binned-steps", {}),
    "GaussianProcessResult": ("drift/regions", {}),
    "RegionResult": ("drift/region", {}),
    "RegionUncertainty": ("drift/region-uncertainty", {}),
    "Spline": ("drift/spline", {}),
    "SplineBasis": ("drift/spline-basis", {}),
    "TimeScaleError": ("drift/time-scale-error", {"max_factor": 100.0}),
    "KernelResult": ("drift/kernel-ratio", {}),
    "KernelSums": ("drift/gaussian-sums", {"nodes_per_bandwidth": 24}),
    "CompactKernelSums": ("drift/compact-sums", {"nodes_per_bandwidth": 24}),
    "Selection": ("drift/selection", {}),
    "KernelUncertainty": ("drift/kernel-uncertainty", {}),
    "TabulatedResult": ("drift/table", {}),
    "ReferenceBandResult": ("drift/reference-band", {}),
    "FieldSupport": ("field/support", {"min_count": 1.0}),
    "FieldResult": ("field/spline", {}),
    "TensorBasis": ("field/spline-basis", {}),
    "DiffusionField": ("field/diffusion", {"min_diffusive_fraction": 0.01}),
    "KernelFieldResult": ("field/kernel-ratio", {}),
    "TabulatedField": ("field/table", {}),
    "DensityState": ("density/fit", {}),
    "ReturnCheck": ("volatility/return-check", {}),
    "Jumps": ("volatility/jumps", {}),
    "GridLaw": ("volatility/law", {}),
    "TabulatedDensity": ("volatility/table", {}),
    "MellinResult": ("volatility/mellin", {"node_count": 256}),
    "Spectrum": ("volatility/spectrum", {}),
}
_RENAMED_FIELDS = {
    "groups": "fits",
    "has_converged": "converged",
    "reported_convergence": "converged",
    "reported_parameters": "recorded_parameters",
}
_Z_SCORE_LIMIT, _MAX_RELAXATION_RATE = 3.5, 0.55


def migrate_record(record: Record) -> Any:
    """Convert a record whose fields are converted. Solver state is left for its parent to use."""
    class_name = record.tag.rpartition(":")[2]
    if class_name in _RETAGGED:
        tag, constants = _RETAGGED[class_name]
        fields = record.get_fields("solution", "gains", "exposure")
        renamed = {_RENAMED_FIELDS.get(name, name): value for name, value in fields.items()}
        return Record(tag, **renamed, **constants)
    return _CONVERTERS[class_name](record) if class_name in _CONVERTERS else record


def _migrate_autocorrelation(record: Record) -> Any:
    products, squared_products, squares, count = record.sums
    variance = np.maximum(squared_products, squares**2 / np.maximum(count, 1))
    return products / np.array([np.maximum(squares, 1e-300), np.maximum(variance, 1e-300) ** 0.5])


def _migrate_check(check: Record, steps: Record) -> Record:
    check.autocorrelation = check.autocorrelation * [[1], [1], [_Z_SCORE_LIMIT]]
    return Record("drift/model-check", **check.get_fields(), observed_steps=steps)


def _migrate_scalar_fit(state: Record) -> Record:
    old, result = state.analysis, state.analysis.result
    is_reference = result.tag == "drift/regions"
    analysis = Record(
        "drift/scalar-analysis",
        **old.get_fields("separate_reference", "steps"),
        reference=result
        if is_reference
        else old.separate_reference or result.uncertainty.reference,
        is_reference=is_reference,
        checks=(_migrate_check(state.check, old.steps),),
    )
    labels = state.get_fields("analysis", "check", "value_name")
    return Record(
        "drift/fit", **labels, coordinate_names=(state.value_name,), order=1, analysis=analysis
    )


def _migrate_field_fit(state: Record) -> Record:
    reference = state.reference
    is_long = reference.relaxation_rate * reference.median_step > _MAX_RELAXATION_RATE
    reference.has_long_steps = is_long and reference.scheme != "euler"
    analysis = Record(
        "field/analysis",
        **state.analysis.get_fields(),
        result=state.separate_result or reference,
        reference=reference,
        is_reference=state.separate_result is None,
    )
    labels = state.get_fields("analysis", "reference", "separate_result")
    order = 1 if len(reference.coefficients) == len(reference.basis.axes) else 2
    return Record("drift/fit", **labels, scheme=reference.scheme, order=order, analysis=analysis)


def _migrate_volatility_fit(state: Record) -> Record:
    result, extras = state.result, [dict[str, Any]()] * len(state.names)
    if result.tag.endswith(":StateSpaceResult"):
        extras = list(
            map(migrate_diagnostics, result.series, state.histories, state.jumps, strict=True)
        )
        result = migrate_state_space(result)
    diagnostics = tuple(
        Record("volatility/diagnostics", check=check, zero_count=count, **fields)
        for check, count, fields in zip(state.checks, state.zero_counts, extras, strict=True)
    )
    histogram = state.realised_histogram
    analysis = Record(
        "volatility/analysis", result=result, diagnostics=diagnostics, realised_histogram=histogram
    )
    moved = "result", "names", "zero_counts", "checks", "jumps", "histories", "realised_histogram"
    return Record(
        "volatility/fit", **state.get_fields(*moved), names=list(state.names), analysis=analysis
    )


_CONVERTERS: dict[str, Callable[[Record], Any]] = {
    "TrapezoidScheme": lambda _: "continuous",
    "EulerScheme": lambda _: "euler",
    "Autocorrelation": _migrate_autocorrelation,
    "CoordinateCheck": lambda record: _migrate_check(record.check, record.steps),
    "DriftFitState": _migrate_scalar_fit,
    "VectorFitState": _migrate_field_fit,
    "LikelihoodResult": migrate_likelihood,
    "VolatilityState": _migrate_volatility_fit,
}
