"""How early or late all classes' rhythm runs over time, as when clocks change for summer."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

HARMONICS = (1, 2, 3)
PASSES = 3  # a class's own rhythm takes up some of the shift, less on each pass
SMOOTHING = 50.0  # in bins, at one row a bin; it narrows with the root of the rows
TYPICAL_SHIFT = 0.3  # in radians, about an hour of a day


def clock_shifts(codes: np.ndarray, turns: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
    """Return the lateness in each of `size` time bins, in turns of the rhythm.

    `turns` are the rows' times over its period. Each row is compared with its class's other rows.
    """
    others = np.bincount(codes)[codes] + 4.0  # a small class's rhythm is mostly chance
    width, shifts = SMOOTHING / np.sqrt(len(codes) / size), np.zeros(size)
    for _ in range(PASSES):
        angles = (2 * np.pi * ((turns - shifts[bins]) % 1)).astype(np.float32)
        late, information = np.zeros((2, len(codes)))
        for harmonic in HARMONICS:
            sine, cosine = np.sin(harmonic * angles), np.cos(harmonic * angles)
            up, across = ((np.bincount(codes, own)[codes] - own) / others for own in (sine, cosine))
            late += harmonic * (sine * across - cosine * up)
            information += harmonic**2 * (sine * up + cosine * across)
        late, information, variance = (
            gaussian_filter1d(np.bincount(bins, values, size), width)
            for values in (late, information, late**2 / (2 * np.sqrt(np.pi) * width))
        )
        # The estimate is late / information. It shrinks where there is too little rhythm to tell.
        sure, doubt = (information - 2 * np.sqrt(variance)).clip(0), variance / TYPICAL_SHIFT**2
        shifts += late * sure / (information**2 + doubt + 1e-6) / (2 * np.pi)
    return shifts
