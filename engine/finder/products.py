"""The one matrix product behind the network's layers and their gradients.

It reads its left operand through offset tables, so a convolution needs no unfolded copy of its input. BLAS
would need one, is slower on matrices this narrow, and leaves threads spinning on the other cores.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from engine.jit import kernel

LANES = 16
"""The right operand's width must be a multiple of this."""
_TILE_ROWS = 6
_TERMS_PER_PASS = 320


@intrinsic
def _add_tile(
    _: Any, left: Any, starts: Any, steps: Any, right: Any, out: Any, rows: Any, column: Any
) -> Any:
    """out[rows[i], column + j] += Σₖ left[starts[i] + steps[k]] · right[k, column + j], for j < LANES.

    Spelt in vector operations, because the compiler would not keep the sums in registers by itself.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, steps, right, out = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 2, 3, 4)
        )
        starts, rows = (cgutils.unpack_tuple(builder, values[i]) for i in (1, 5))
        vector, width = ir.VectorType(ir.FloatType(), LANES), builder.extract_value(out.shape, 1)
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def lanes(matrix: Any, row: Any) -> Any:
            address = builder.gep(matrix.data, [builder.add(builder.mul(row, width), values[6])])
            return builder.bitcast(address, vector.as_pointer())

        sums = [cgutils.alloca_once_value(builder, builder.load(lanes(out, row), align=4)) for row in rows]
        sources = [builder.gep(left.data, [start]) for start in starts]
        with cgutils.for_range(builder, steps.nitems) as loop:
            step = builder.load(builder.gep(steps.data, [loop.index]))
            factors = builder.load(lanes(right, loop.index), align=4)
            for source, total in zip(sources, sums, strict=True):
                value = builder.load(builder.gep(source, [step]))
                first = builder.insert_element(ir.Constant(vector, None), value, cgutils.int32_t(0))
                product = builder.fmul(
                    builder.shuffle_vector(first, first, everywhere), factors, flags=["contract"]
                )
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), lanes(out, row), align=4)

    return types.void(left, starts, steps, right, out, rows, column), build


@kernel
def add_product(
    left: np.ndarray, starts: np.ndarray, steps: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """out[i] += Σₖ left[starts[i] + steps[k]] · right[k], for contiguous float32 arrays and int64 offsets."""
    last = len(starts) - 1
    for first_term in range(0, len(steps), _TERMS_PER_PASS):  # a slice of `right` that stays in the cache
        some_steps, some_rows = steps[first_term : first_term + _TERMS_PER_PASS], right[first_term:]
        for column in range(0, out.shape[1], LANES):
            for i in range(0, len(starts), _TILE_ROWS):
                r = (
                    i,
                    min(i + 1, last),
                    min(i + 2, last),
                    min(i + 3, last),
                    min(i + 4, last),
                    min(i + 5, last),
                )
                at = (starts[r[0]], starts[r[1]], starts[r[2]], starts[r[3]], starts[r[4]], starts[r[5]])
                _add_tile(left, at, some_steps, some_rows, out, r, column)
