"""Breaks: very rare shifts of the slow factor, as when a currency is pegged or floated."""

from collections.abc import Iterator
from dataclasses import dataclass

from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import BREAK_MODE, Transition


@dataclass(frozen=True, eq=False)
class Breaks(Storable):
    """They let the filter reach any level of V. A sample has too few to estimate their law.

    Attributes
    ----------
    fall_probability, fall_mean, fall_variance : float
        Of a fall in any period: about one in two centuries of days.
    rise_probability, rise_response, rise_variance : float
        Of a rise after a large jump. Its mean is `rise_response` times the size of the jump.
    exit_probability : float
        With which the filter merges the aftermath of a break into the regimes, in each period.
    lasting_depth : float
        The part of a fall that takes the slow factor below this many of its stationary standard
        deviations does not revert.
    """

    fall_probability: float = 2e-5
    fall_mean: float = -3.5
    fall_variance: float = 6.0
    rise_probability: float = 0.02
    rise_response: float = 0.8
    rise_variance: float = 0.5
    exit_probability: float = 0.03
    lasting_depth: float = 4.0

    def iter_transitions(self, mode_count: int) -> Iterator[Transition]:
        """Yield the fall and the rise from each mode."""
        fall = {"shift": (0, 0, self.fall_mean), "variance": (0, 0, self.fall_variance)}
        rise = {"response": (0, 0, self.rise_response), "variance": (0, 0, self.rise_variance)}
        for source in range(mode_count):
            yield Transition(source, BREAK_MODE, (self.fall_probability, 0.0), **fall)
            yield Transition(source, BREAK_MODE, (0.0, self.rise_probability), **rise)
