"""exp and log for kernels. Unlike the C library's functions, they do not prevent vectorisation."""

import math

import numpy as np

from driftvol.numerics.compilation import compile_kernel

_LOG_TWO, _MANTISSA_BITS, _EXPONENT_BIAS = math.log(2), 52, 1023
_MAX_EXPONENT = 708.0  # exp of this, and of its negative, is a normal float64
# Taylor coefficients, from the highest power. Both series are truncated below 1e-15.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_SQRT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


@compile_kernel
def compute_exp(x: float) -> float:
    """Compute exp(`x`) to a relative error of 1e-13, with |`x`| clamped to _MAX_EXPONENT."""
    x = min(max(x, -_MAX_EXPONENT), _MAX_EXPONENT)
    power = np.rint(x * (1 / _LOG_TWO))
    remainder, total = x - power * _LOG_TWO, 0.0
    for index in range(len(_EXP_SERIES)):
        total = total * remainder + _EXP_SERIES[index]
    biased = np.int64(np.int32(power)) + _EXPONENT_BIAS  # only the conversion to int32 vectorises
    return total * np.int64(biased << _MANTISSA_BITS).view(np.float64)


@compile_kernel
def compute_log(x: float) -> float:
    """Compute log(`x`) for a positive, normal `x`, to an error of 1e-15."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (power << _MANTISSA_BITS)).view(np.float64)
    ratio, total = (mantissa - 1) / (mantissa + 1), 0.0
    for index in range(len(_ATANH_SERIES)):
        total = total * (ratio * ratio) + _ATANH_SERIES[index]
    return np.int32(power) * _LOG_TWO + ratio * total
