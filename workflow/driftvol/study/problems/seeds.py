"""Random streams that are independent of the order of execution."""

import zlib

import numpy as np

_STUDY, _PILOT = 0, 1


def create_rng(
    seed: int, model: str, size: int, replication: int, pilot: bool = False
) -> np.random.Generator:
    """Create the generator of one replication.

    Settings and model parameters are not part of the key, so a sweep has common random numbers.
    `pilot` streams serve calibration and set-up, and are independent of every study's.
    """
    key = (_PILOT if pilot else _STUDY, zlib.crc32(model.encode()), size, replication)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
