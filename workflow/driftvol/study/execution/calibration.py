"""The penalty constants of the Mellin rules, from pilot seeds that no study uses."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from driftvol.datasets.return_series import ReturnSeries
from driftvol.files import write_csv
from driftvol.numerics.arrays import Array
from driftvol.registry import NOISE_LAWS
from driftvol.study.design.config import Config
from driftvol.study.design.settings import resolve_step
from driftvol.study.metrics.monte_carlo import estimate_mean
from driftvol.study.problems.seeds import create_rng
from driftvol.study.problems.true_density import TrueDensity
from driftvol.volatility.mellin.cutoff import CHI, compute_unit_penalty
from driftvol.volatility.mellin.known_noise import KnownNoiseSample
from driftvol.volatility.mellin.sample import MellinSample, build_mellin_sample

CHI_CANDIDATES = np.outer(10.0 ** np.arange(-5, 3), [1, 2, 5]).ravel().round(10)


def write_calibration(config: Config, target: Path) -> None:
    """Write, per rule and dimension, the chi that minimises the mean MISE ratio to the oracle."""
    design, settings = config.calibration, config.studies["volatility"].settings
    relative_losses = defaultdict(list)
    for name, size in product(design.models, design.sizes):
        model = config.registry.models["volatility"][name].load()
        dt = resolve_step(settings["dt"], size)
        joint = TrueDensity.from_function(model.log_density)
        truths, losses = {1: joint.marginal(0), 2: joint}, defaultdict(list)
        for replication in range(1, design.replications + 1):
            rng = create_rng(config.seed, name, size, replication, pilot=True)
            increments, variances = model.simulate(rng, size, dt, settings["substeps"])
            for dimension, truth in truths.items():
                returns = ReturnSeries.from_array(increments[:, :dimension], dt)
                for rule, row in _iter_losses(returns, variances[:, :dimension], truth, rng):
                    losses[rule, dimension].append(row)
        for key, rows in losses.items():
            table = np.array(rows)
            relative_losses[key].append(table[:, :-1] / table[:, -1].mean())

    results = []
    for (rule, dimension), cells in sorted(relative_losses.items()):
        ratios = np.mean(cells, axis=0)
        # Among tied constants, which select the same cut-offs, take the median.
        ties = np.flatnonzero(ratios.mean(axis=0) == ratios.mean(axis=0).min())
        best_index = ties[len(ties) // 2]
        ratio, error = estimate_mean(ratios[:, best_index])
        results.append(
            {"rule": rule, "dimension": dimension, "chi": CHI_CANDIDATES[best_index]}
            | {"in_use": CHI[rule][dimension], "mise_over_oracle": ratio, "mcse": error}
        )
    write_csv(target, results, list(results[0]))


def _iter_losses(
    returns: ReturnSeries, variances: Array, truth: TrueDensity, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    """Yield each rule with its losses: one per entry of CHI_CANDIDATES, then the oracle's."""
    noisy = build_mellin_sample(returns, 0.0, 1.0)
    spectra = dict.fromkeys(CHI, noisy.spectrum)
    spectra["general-literal"] = noisy.integer_spectrum
    spectra["direct"] = MellinSample(variances.T, None).spectrum
    # Each replication has one of the built-in laws, at its default parameters.
    law = list(NOISE_LAWS.values())[rng.integers(len(NOISE_LAWS))].load()
    observations = variances.T * law.sample(rng, variances.T.shape)
    spectra["scaled"] = KnownNoiseSample(observations, [law] * len(observations)).spectrum
    for rule, spectrum in spectra.items():
        losses = truth.compute_mellin_losses(spectrum).ravel()
        norms = spectrum.integrate_to_cutoffs(np.abs(spectrum.values) ** 2).ravel()
        criteria = np.outer(CHI_CANDIDATES, compute_unit_penalty(spectrum, rule)) - norms
        yield rule, np.append(losses[criteria.argmin(axis=1)], losses.min())
