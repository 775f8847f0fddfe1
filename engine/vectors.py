"""Short vectors for kernels, where the compiler does not find the fast loop by itself.

They are LLVM's own, so they work on any processor. Operators act lane by lane, wrap around like the lanes'
type, and take a number for either side. Arrays are contiguous and indexed as if flat; no index is checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
"""A vector, in a kernel's annotations."""

_INT32 = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffled(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(order)), list(order)))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: _Vector) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(given, _Vector):
        return value
    number = context.cast(builder, value, given, wanted.element)
    first = builder.insert_element(context.get_value_type(wanted)(None), number, _INT32(0))
    return _shuffled(builder, first, first, [0] * wanted.lanes)


def _compare(builder: Any, relation: str, element: Any, a: Any, b: Any) -> Any:
    if isinstance(element, types.Float):
        return builder.fcmp_ordered(relation, a, b)
    return (builder.icmp_signed if element.signed else builder.icmp_unsigned)(relation, a, b)


def _define(function: Any, build: Callable[..., Any], element: Any = None) -> None:
    """Let `function` take two vectors of one kind, or a vector and a number."""

    def common(a: Any, b: Any) -> _Vector | None:
        vectors = {one for one in (a, b) if isinstance(one, _Vector)}
        return vectors.pop() if len(vectors) == 1 else None

    @type_callable(function)
    def typed(_: Any) -> Any:
        return lambda a, b: (vector := common(a, b)) and _Vector(element or vector.element, vector.lanes)

    @lower_builtin(function, _Vector, _Vector)
    @lower_builtin(function, _Vector, types.Number)
    @lower_builtin(function, types.Number, _Vector)
    def lowered(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector: Any = common(*signature.args)
        a, b = (_spread(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True))
        return build(builder, vector.element, a, b)


def _instruction(name: str) -> Callable[..., Any]:
    def build(builder: Any, element: Any, a: Any, b: Any) -> Any:
        if isinstance(element, types.Float):
            return getattr(builder, f"f{name}")(a, b, flags=["contract"])
        return getattr(builder, "ashr" if name == "lshr" and element.signed else name)(a, b)

    return build


def _choice(relation: str) -> Callable[..., Any]:
    return lambda builder, element, a, b: builder.select(_compare(builder, relation, element, a, b), a, b)


_INSTRUCTIONS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "and": "and_", "or": "or_"}
for _name, _code in (_INSTRUCTIONS | {"xor": "xor", "lshift": "shl", "rshift": "lshr"}).items():
    _define(getattr(operator, f"__{_name}__"), _instruction(_code))
    _define(getattr(operator, f"__i{_name}__"), _instruction(_code))
_define(min, _choice("<"))
_define(max, _choice(">"))
_define(operator.gt, lambda builder, *rest: _compare(builder, ">", *rest), types.boolean)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: _Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), context.get_value_type(vector).as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """array[at : at + lanes], for a constant number of lanes."""
    vector = _Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector), align=1)

    return vector(array, types.intp, lanes), build


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write the vector's bytes from array[at] on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=1)

    return types.void(array, types.intp, vector), build


@intrinsic
def load_pairs(_: Any, array: Any, at: Any, offsets: Any) -> Any:
    """The vectors array[at + offsets] and array[at + offsets + 1], for unsigned offsets."""
    vector, lanes = _Vector(array.dtype, offsets.lanes), offsets.lanes

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, pair = (
            _address(context, builder, signature, values, vector),
            ir.IntType(2 * array.dtype.bitwidth),
        )
        start = builder.bitcast(start, context.get_data_type(array.dtype).as_pointer())
        pairs = ir.VectorType(pair, lanes)(None)
        for lane in map(_INT32, range(lanes)):
            offset = builder.zext(builder.extract_element(values[2], lane), cgutils.intp_t)
            both = builder.load(builder.bitcast(builder.gep(start, [offset]), pair.as_pointer()), align=1)
            pairs = builder.insert_element(pairs, both, lane)
        mixed = builder.bitcast(pairs, context.get_value_type(_Vector(array.dtype, 2 * lanes)))
        parts = [_shuffled(builder, mixed, mixed, range(first, 2 * lanes, 2)) for first in range(2)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(array, types.intp, offsets), build


@intrinsic(prefer_literal=True)
def filled(_: Any, number: Any, lanes: Any) -> Any:
    """The number, with its own type, in every lane."""
    vector = _Vector(number, lanes.literal_value)
    return vector(number, lanes), lambda c, b, _, values: _spread(c, b, values[0], number, vector)


@intrinsic
def converted(_: Any, vector: Any, kind: Any) -> Any:
    """Each lane as another type. Fractions are cut off, and floats must fit."""
    old, new = vector.element, kind.instance_type

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = context.get_value_type(signature.return_type)
        if isinstance(old, types.Float):
            return builder.fptosi(values[0], wanted)
        if isinstance(new, types.Float):
            return (builder.sitofp if old.signed else builder.uitofp)(values[0], wanted)
        if new.bitwidth < old.bitwidth:
            return builder.trunc(values[0], wanted)
        return (builder.sext if old.signed else builder.zext)(values[0], wanted)

    return _Vector(new, vector.lanes)(vector, kind), build


@intrinsic
def viewed(_: Any, vector: Any, kind: Any) -> Any:
    """The same bytes as lanes of another type."""
    new = _Vector(kind.instance_type, vector.lanes * vector.element.bitwidth // kind.instance_type.bitwidth)
    return new(vector, kind), lambda c, b, _, values: b.bitcast(values[0], c.get_value_type(new))


@intrinsic
def alternate(_: Any, vector: Any) -> Any:
    """The even lanes, and the odd ones."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [_shuffled(builder, values[0], values[0], range(i, vector.lanes, 2)) for i in range(2)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_Vector(vector.element, vector.lanes // 2), 2)(vector), build


@intrinsic(prefer_literal=True)
def in_fours(_: Any, vector: Any, size: Any) -> Any:
    """Each run of `size` lanes brought to four, by repeating its last."""
    length = size.literal_value
    order = [first + min(i, length - 1) for first in range(0, vector.lanes, length) for i in range(4)]
    longer = _Vector(vector.element, len(order))
    return longer(vector, size), lambda _, builder, __, values: _shuffled(
        builder, values[0], values[0], order
    )


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true(condition, if_true, if_false), lambda _, builder, __, values: builder.select(*values)


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(condition.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(condition), build


@intrinsic
def root(_: Any, vector: Any) -> Any:
    """Square roots of float32 lanes."""
    name = f"sqrt.v{vector.lanes}f32"
    return vector(vector), lambda _, builder, __, values: _call(builder, name, values[0].type, values[0])


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start bringing array[at] into the cache. Any index is harmless."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, _Vector(array.dtype, 1))
        bytes_at = builder.bitcast(address, cgutils.voidptr_t)
        _call(builder, "prefetch.p0", ir.VoidType(), bytes_at, _INT32(0), _INT32(3), _INT32(1))

    return types.void(array, types.intp), build


@intrinsic
def current(_: Any, array: Any, at: Any) -> Any:
    """array[at], read anew each time, since another thread may write it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load_atomic(builder.gep(data, [values[1]]), "acquire", array.dtype.bitwidth // 8)

    return array.dtype(array, types.intp), build
