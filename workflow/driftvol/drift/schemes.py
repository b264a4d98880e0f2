"""The option `scheme`: whether the data are samples of a diffusion, or Euler steps."""

from typing import Any

from driftvol.options import define_option

SCHEMES = CONTINUOUS, EULER = "continuous", "euler"


def define_scheme_option() -> Any:
    """Define the field `scheme` of a drift estimator."""
    description = "continuous: samples of a diffusion (default); euler: the data are Euler steps"
    return define_option(CONTINUOUS, description, choices=SCHEMES)
