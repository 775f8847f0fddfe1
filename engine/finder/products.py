"""The one matrix product behind the network's layers, their gradients and their updates.

It reads and writes through offset tables, so a convolution needs no unfolded copy of its input. BLAS would
need one, is slower on matrices this narrow, and leaves threads spinning on the other cores.
"""

import numpy as np
from numba import float32, uint64

from engine.jit import inlined, kernel
from engine.vectors import Lanes, filled, load, store

LANES = 16
"""The right operand's width must be a multiple of this."""
_TERMS_PER_PASS = 320


@kernel
def spaced(count: int, step: int) -> np.ndarray:
    """An offset table: 0, step, 2 · step and so on."""
    table = np.empty(count, np.uint32)
    for i in range(count):
        table[i] = i * step
    return table


@inlined
def _add(sums: Lanes, out: np.ndarray, rows: np.ndarray, row: int, column: int) -> None:
    if row < len(rows):
        at = rows[uint64(row)] + column
        store(out, at, load(out, at, LANES) + sums)


@kernel
def add_product(
    left: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> None:
    """out[rows[i] + columns[j]] += Σₖ left[starts[i] + steps[k]] · right[k, j].

    The arrays are flat float32 and the tables uint32. `columns` must count up by one within each LANES.
    """
    last, width = len(starts) - 1, len(columns)
    for first_term in range(0, len(steps), _TERMS_PER_PASS):  # a slice of `right` that stays in the cache
        for column in range(0, width, LANES):
            for i in range(0, len(starts), 6):  # as many rows as the registers hold
                a = b = c = d = e = f = filled(float32(0), LANES)
                at_a, at_b, at_c = starts[i], starts[min(i + 1, last)], starts[min(i + 2, last)]
                at_d, at_e, at_f = (
                    starts[min(i + 3, last)],
                    starts[min(i + 4, last)],
                    starts[min(i + 5, last)],
                )
                for k in range(first_term, min(first_term + _TERMS_PER_PASS, len(steps))):
                    step, factors = steps[uint64(k)], load(right, k * width + column, LANES)
                    a += factors * left[at_a + step]
                    b += factors * left[at_b + step]
                    c += factors * left[at_c + step]
                    d += factors * left[at_d + step]
                    e += factors * left[at_e + step]
                    f += factors * left[at_f + step]
                _add(a, out, rows, i, columns[column])
                _add(b, out, rows, i + 1, columns[column])
                _add(c, out, rows, i + 2, columns[column])
                _add(d, out, rows, i + 3, columns[column])
                _add(e, out, rows, i + 4, columns[column])
                _add(f, out, rows, i + 5, columns[column])
