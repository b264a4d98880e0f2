"""The fixed points of a scalar drift."""

from typing import Any

import numpy as np

from driftvol.numerics.arrays import Array


def find_fixed_points(table: dict[str, Array]) -> list[dict[str, Any]]:
    """Find the zeros of a tabulated drift, each with the interval where the band contains zero.

    Parameters
    ----------
    table : dict of str to ndarray of shape (m,)
        The columns `x`, `drift`, `lower`, `upper` and `sparse`.
    """
    x, drift, sparse = table["x"], table["drift"], table["sparse"]
    sign = (table["lower"] > 0).astype(int) - (table["upper"] < 0)
    signed = np.flatnonzero(sign)
    points: list[dict[str, Any]] = []
    for i in np.flatnonzero((drift[:-1] > 0) != (drift[1:] > 0)):
        # Exact zeros come from the truncation of a kernel estimate.
        if sparse[i] or sparse[i + 1] or not (drift[i] and drift[i + 1]):
            continue
        slope = (drift[i + 1] - drift[i]) / (x[i + 1] - x[i])
        left, right = max(signed[signed <= i], default=0), min(signed[signed > i], default=-1)
        points.append(
            {
                "x": float(x[i] - drift[i] / slope),
                "stable": bool(slope < 0),
                "slope": float(slope),
                "lower": float(x[left]),
                "upper": float(x[right]),
                "significant": bool(sign[right] == np.sign(slope) == -sign[left]),
            }
        )
    # A sign change of the band implies one zero. Of those within it, the steepest is significant.
    for lower in {point["lower"] for point in points}:
        significant = [
            point for point in points if point["lower"] == lower and point["significant"]
        ]
        for point in sorted(significant, key=lambda point: abs(point["slope"]))[:-1]:
            point["significant"] = False
    return points
