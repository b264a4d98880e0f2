"""The text summary of a volatility fit."""

from itertools import combinations
from typing import Any

from driftvol.api.fit import format_closing_lines
from driftvol.volatility.dynamics import RISK_LEVEL

# Conventions of the text. The files of the command have every jump and every pair.
MAX_LISTED_JUMPS, MAX_LISTED_PAIRS = 6, 10
MIN_REPORTED_LEVERAGE = 0.05


def format_volatility_summary(summary: dict[str, Any]) -> str:
    """Format the result of `VolatilityFit.to_dict()` as lines of text."""
    periods, unit = summary["periods_per_year"], summary["unit"]
    scale = f"annualised at {periods:,.1f} periods a year" if periods else f"per {unit}"
    lines = [f"Volatility {scale}, from {summary['returns']:,} returns ({summary['method']})"]
    spec = ".1%" if periods else ".3g"
    if any(series["quantile_intervals"] for series in summary["series"].values()):
        lines[0] += "; 95% intervals in brackets"
    for name, series in summary["series"].items():
        lines += _format_law_lines(name, series, spec)
        if "model" in series:
            lines.append(_format_model_line(series["model"]))
        if "latest" in series:
            lines += _format_latest_lines(series, spec)
        lines += _format_check_lines(series)
    return "\n".join(lines + _format_correlation_lines(summary) + format_closing_lines(summary))


def _format_estimate(value: float, interval: list[float] | None, spec: str) -> str:
    limits = f" [{interval[0]:{spec}}, {interval[1]:{spec}}]" if interval else ""
    return f"{value:{spec}}{limits}"


def _format_law_lines(name: str, series: dict[str, Any], spec: str) -> list[str]:
    """Format the law of one series, with the format specification `spec` for volatilities."""
    low, median, high = (
        _format_estimate(series["quantiles"][level], series["quantile_intervals"].get(level), spec)
        for level in ("0.1", "0.5", "0.9")
    )
    tails = (
        f"{float(x):{spec}}: {_format_estimate(p, series['tail_intervals'].get(x), '.1%')}"
        for x, p in series["tail_probabilities"].items()
    )
    return [
        f"{name}: median {median}, 80% of the time between {low} and {high}",
        f"  Chance of exceeding {', '.join(tails)}",
        f"  Var(log V) {series['log_variance_var']:.2f}; {series['zero_returns']:,} zero returns",
    ]


def _format_model_line(model: dict[str, Any]) -> str:
    if model["half_life_periods"] is None:  # in a fit that version 0.2.0 saved
        return (
            "  No persistence found: this is the mixing law of the returns, and fat tails with a "
            "constant volatility would look the same"
        )
    degrees, leverage = model["tail_degrees_of_freedom"], model["leverage"]
    half_life = _format_estimate(model["half_life_periods"], model["half_life_interval"], ",.1f")
    effect = f"leverage {leverage:.2f}" if abs(leverage) >= MIN_REPORTED_LEVERAGE else "no leverage"
    shocks = (
        f"Student-t shocks with {degrees:.1f} degrees of freedom" if degrees else "normal shocks"
    )
    line = f"  Half-life {half_life} periods; {effect}; {shocks}"
    if not model["persistent"]:
        line += (
            "\n  The evidence of persistence is weak, so these dynamics rest on the prior: fat "
            "tails with a constant volatility would look the same"
        )
    return line


def _format_latest_lines(series: dict[str, Any], spec: str) -> list[str]:
    latest, model = series["latest"], series.get("model")
    subject = f"Total RMS volatility {model['rms_volatility']:{spec}};" if model else "Volatility"
    current = _format_estimate(latest["volatility"], latest["interval"], spec)
    time = f" ({latest['time']})" if isinstance(latest.get("time"), str) else ""
    lines = [f"  {subject} at the last return{time} {current}"]
    horizon, side = latest.get("horizon", 1), ", short" * (latest.get("side") == "short")
    periods = "period" if horizon == 1 else f"{horizon:,} periods"
    lines += [
        f"  Next {period}{side}: {100 * latest.get('level', RISK_LEVEL):g}% value at risk "
        f"{latest[f'{prefix}value_at_risk']:.2%}, expected shortfall "
        f"{latest[f'{prefix}expected_shortfall']:.2%}"
        for period, prefix in ((periods, ""), ("day", "daily_"))
        if f"{prefix}value_at_risk" in latest
    ]
    if count := series.get("jump_count"):
        largest = series["largest_jumps"][:MAX_LISTED_JUMPS]
        items = [
            f"{jump['time']} {jump['increment']:+.3g}{' (reversed)' * jump['reversed']}"
            for jump in largest
        ]
        items += [f"and {count - len(largest):,} more"] * (count > len(largest))
        effect = "" if "time" in latest else ", kept out of V"  # as version 0.2.0 kept them
        lines.append(f"  Jumps or bad prices{effect} (log-returns): {', '.join(items)}")
    return lines


def _format_check_lines(series: dict[str, Any]) -> list[str]:
    check = series["return_check"]
    law = "one-step forecast of returns" if "model" in series else "fitted law of returns"
    if check["fits"]:
        return [
            f"  The {law} matches the observed one (largest gap {check['largest_cdf_gap']:.1%})"
        ]
    return [f"  The {law} departs from the observed one: {'; '.join(check['failures'])}"]


def _format_correlation_lines(summary: dict[str, Any]) -> list[str]:
    if "correlations" not in summary:
        return []
    names, matrices, lines = list(summary["series"]), summary["correlations"], []
    pairs = list(combinations(range(len(names)), 2))
    for row, column in pairs[:MAX_LISTED_PAIRS]:
        values = {key: matrix[row][column] for key, matrix in matrices.items()}
        limits = [values["log_volatility_lower"], values["log_volatility_upper"]]
        estimate = _format_estimate(
            values["log_volatility"], None if None in limits else limits, ".2f"
        )
        brownian = "unknown" if values["brownian"] is None else f"{values['brownian']:.2f}"
        label = "" if len(names) == 2 else f"{names[row]} and {names[column]}: "
        lines.append(
            f"{label}Correlation of the Brownian motions {brownian}, of the log-volatilities "
            + ("undetermined [-1, 1]" if limits == [-1, 1] else estimate)
        )
    if len(pairs) > MAX_LISTED_PAIRS:
        lines.append(f"The correlation matrices have all {len(pairs):,} pairs.")
    return lines
