"""The errors of the coefficients of a second-order model."""

import numpy as np

from driftvol.study.problems.base import Outcome, Truth


def compute_oscillator_errors(outcome: Outcome, truth: Truth) -> dict[str, float]:
    """Compute the absolute relative errors of the stiffness and the friction.

    They are the slopes of a linear regression of the acceleration on the sample's states.
    """
    if getattr(truth.problem.model, "order", 1) != 2:
        return {}
    design = np.column_stack([truth.points, np.ones(len(truth.points))])
    slopes = np.linalg.lstsq(design, np.hstack([outcome(truth.points), truth.values]))[0]
    errors = np.abs(slopes[:2, 0] / slopes[:2, 1] - 1)
    return {"stiffness_error": float(errors[0]), "friction_error": float(errors[1])}
