"""Random draws that appended rows do not disturb."""

from fractions import Fraction

import numpy as np


def draw(ordinals: np.ndarray, strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Pick `share` of the items: one at random from each run of about 1 / share in a stratum.

    An item's lot depends only on the seed, its stratum and its ordinal within that stratum.

    >>> int(draw(np.arange(1000), np.zeros(1000, int), 0.3, seed=1).sum())
    300
    """
    if share > 0.5:
        return ~draw(ordinals, strata, 1 - share, seed)
    picked, out_of = max(
        Fraction(share).limit_denominator(10**6), Fraction(1, 10**6)
    ).as_integer_ratio()
    run = ordinals.astype(np.int64) * picked // out_of
    start, end = -(-run * out_of // picked), -(-(run + 1) * out_of // picked)
    lots = _mix(
        _mix(strata.astype(np.uint64) << np.uint64(32) | np.uint64(seed)) + run.astype(np.uint64)
    )
    return ordinals == start + (lots % (end - start).astype(np.uint64)).astype(np.int64)


def _mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's hash. A library's generator could change, and move rows, with its version."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
