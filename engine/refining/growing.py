"""Finding the size of a plain part that has been caught by one end.

Where some of a part is hidden, a smaller one fits what is left of a corner or a shaft better, by the share of
its edges. So poses are compared by the length of the rims that they explain.
"""

import numpy as np
from numba import uint16, uint64

from engine.jit import kernel
from engine.refining.coarse import FULL, SIDE_PX, composed, extent, facings_of, run_for, sum_agreements
from engine.refining.rims import rim_maps

MOST_GROWTH = 1.55
_CHANCE_MERIT = 0.05
_LOSS_PER_TURN = 0.002
"""Among equal rolls, the nearest wins."""
_GROWTH_STEP, _SLACK = 1.6, 4
"""In cells."""


@kernel
def _best_shift(
    maps: np.ndarray,
    edges: np.ndarray,
    facings: np.ndarray,
    side: float,
    roll_deg: float,
    across: int,
    down: int,
) -> tuple[float, int, int]:
    """The highest merit within so many cells of the maps' middle, and where it is."""
    (_, height, width), shifts = maps.shape, (2 * across + 1, 2 * down + 1)
    totals, best, row = run_for(maps, *shifts), uint16(0), 0
    sum_agreements(
        maps, edges, facings, (width / 2 - across, height / 2 - down, side, roll_deg), shifts, totals
    )
    for y in range(shifts[1]):
        most = uint16(0)
        for x in range(uint64(shifts[0])):
            most = max(most, totals[uint64(y * width) + x])
        best, row = (most, y) if most >= best else (best, row)
    column = 0
    while totals[row * width + column] != best:
        column += 1
    return best / (FULL * len(facings)), column - across, row - down


@kernel
def grown(
    rims: np.ndarray, edges: np.ndarray, pose: np.ndarray, least_growth: float, roll_step_deg: float
) -> tuple[np.ndarray, float]:
    """The best pose that shares an end with this one and may be a step of roll away, and its merit."""
    frame, facings, (_, detail, wide, high) = pose.copy(), facings_of(edges), extent(edges)
    cells, reach = detail * SIDE_PX, 2 * MOST_GROWTH - 1
    frame[2] /= cells
    width = 2 * (int(cells * (reach * wide + 0.1 * high)) + _SLACK + 2)
    height = 2 * (int(cells * (reach * high + 0.1 * wide)) + _SLACK + 2)
    maps, best, merit, move = rim_maps(rims, frame, width, height), -1.0, 0.0, np.zeros(4)
    if roll_step_deg:
        for turn in range(-2, 3):
            roll_deg = turn * roll_step_deg / 2
            share, _, _ = _best_shift(maps, edges, facings, cells, roll_deg, _SLACK, _SLACK)
            share -= _LOSS_PER_TURN * abs(turn)
            if share > best:
                best, move[3] = share, roll_deg
    best = -np.inf
    for step in range(int(np.log(MOST_GROWTH / least_growth) * cells / _GROWTH_STEP) + 1):
        side = cells * least_growth * np.exp(step * _GROWTH_STEP / cells)
        across, down = int(abs(side - cells) * wide) + _SLACK, int(abs(side - cells) * high) + _SLACK
        share, x, y = _best_shift(maps, edges, facings, side, move[3], across, down)
        if (share - _CHANCE_MERIT) * side > best:
            best, merit, move[0], move[1], move[2] = (share - _CHANCE_MERIT) * side, share, x, y, side
    return composed(pose, move, cells), merit
