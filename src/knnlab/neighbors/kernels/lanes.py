"""Fixed-width vectors for compiled code, which LLVM maps to whatever SIMD the processor has.

Lanes support `<`, `<=` and `==`, and those of floats also `+`, `-`, `*` and `/`, with lanes or a
scalar on the right. Arithmetic rounds exactly as scalar code does. Offsets count elements from the
start of a C-ordered array of any shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_WORDS = 8  # of 32 bits, in an AVX2 register
_REGISTER = ir.VectorType(_INT32, _WORDS)
# Untyped, because callers leave out an intrinsic's first parameter.
intrinsic: Any = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def operation(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Describe an intrinsic whose code is `emit(builder, *values)`. Scalars spread to lanes."""
    lanes = [kind for kind in arguments if isinstance(kind, Lanes)][-1]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, v, kind, lanes) for v, kind in pairs))

    return result(*arguments), generate


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(
        blank, context.cast(builder, value, kind, lanes.dtype), _INT32(0)
    )
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT32, lanes.width)(None))


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call the LLVM intrinsic `name` for the type of its first argument."""
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def address_of(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def features_of(context: Any) -> list[str]:
    """Return the instruction sets that the code is compiled for, such as "+avx2"."""
    return context.codegen().magic_tuple()[2].split(",")


def _compare(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return (builder.icmp_signed if whole else builder.fcmp_ordered)(comparison, a, b)

    return emit


def _pick(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(_compare(comparison)(builder, a, b), a, b)


def _define(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Lanes | None:
        if not isinstance(left, Lanes):
            return None
        return Lanes(types.boolean, left.width) if compares else left

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, code = operation(signature.return_type, signature.args, emit)
        return code(context, builder, signature, values)

    type_callable(function)(lambda context: result)
    lower_builtin(function, Lanes, types.Any)(generate)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.lt, _compare("<"), compares=True)
_define(operator.le, _compare("<="), compares=True)
_define(operator.eq, _compare("=="), compares=True)


@intrinsic(prefer_literal=True)
def full(_: Any, value: Any, width: Any) -> Any:
    """Return `width` copies of a scalar. Widths are compile-time constants."""
    lanes = Lanes(types.unliteral(value), width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], value, lanes)

    return lanes(value, width), generate


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    lanes = Lanes(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, array, *values[:2])
        vector = context.get_value_type(lanes)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)

    return lanes(array, types.intp, width), generate


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """Return one element, without the cost of allowing for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, array, *values))

    return array.dtype(array, types.intp), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch an element into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(address_of(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, lanes), generate


def _shuffles(builder: Any, words: int) -> Any:
    """Return a table of the shuffle, for each mask, that puts a register's picked lanes first."""
    name, lanes = f"shuffles{words}", range(_WORDS // words)
    if name not in builder.module.globals:
        picks = ([lane for lane in lanes if mask >> lane & 1] for mask in range(2 ** len(lanes)))
        orders = ([lane * words + word for lane in row for word in range(words)] for row in picks)
        rows = [_REGISTER(order + [0] * (_WORDS - len(order))) for order in orders]
        cgutils.global_constant(builder.module, name, ir.Constant.literal_array(rows))
    return builder.module.globals[name]


def _shuffle_store(builder: Any, address: Any, lanes: Any, mask: Any, words: int) -> None:
    """Store the picked lanes with AVX2's shuffle, a register at a time."""
    width, step = mask.type.count, _WORDS // words
    bits = builder.zext(builder.bitcast(mask, ir.IntType(width)), _INT64)
    signature = ir.FunctionType(_REGISTER, [_REGISTER, _REGISTER])
    shuffle = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx2.permd")
    for start in range(0, width, step):
        places = ir.VectorType(_INT32, step)([*range(start, start + step)])
        part = builder.bitcast(builder.shuffle_vector(lanes, lanes, places), _REGISTER)
        picked = builder.and_(builder.lshr(bits, _INT64(start)), _INT64(2**step - 1))
        order = builder.load(builder.gep(_shuffles(builder, words), [_INT64(0), picked]))
        target = builder.gep(address, [builder.ctpop(builder.and_(bits, _INT64(2**start - 1)))])
        packed = builder.call(shuffle, [part, order])
        builder.store(packed, builder.bitcast(target, _REGISTER.as_pointer()), align=1)


@intrinsic
def store_chosen(_: Any, array: Any, offset: Any, lanes: Any, mask: Any) -> Any:
    """Store the lanes that `mask` picks, side by side. The places after them may be overwritten."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, array, *values[:2])
        features = features_of(context)
        # Without AVX-512, LLVM's own way branches on every lane.
        if "+avx2" in features and "+avx512f" not in features:
            _shuffle_store(builder, address, values[2], values[3], lanes.dtype.bitwidth // 32)
        else:
            call(builder, "masked.compressstore", ir.VoidType(), values[2], address, values[3])

    return types.void(array, types.intp, lanes, mask), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return operation(other, (mask, chosen, other), ir.IRBuilder.select)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return operation(a, (a, b), _pick(">"))


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return operation(a, (a, b), _pick("<"))


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return operation(a, (a,), lambda builder, x: call(builder, "fabs", x.type, x))


@intrinsic
def root(_: Any, a: Any) -> Any:
    return operation(a, (a,), lambda builder, x: call(builder, "sqrt", x.type, x))


@intrinsic
def lowest(_: Any, a: Any) -> Any:
    """Return the least of lanes that hold no NaN."""

    def emit(builder: Any, x: Any) -> Any:
        least = call(builder, "vector.reduce.fmin", x.type.element, x)
        least.fastmath.add("nnan")
        return least

    return operation(a.dtype, (a,), emit)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Return a mask as an integer, with lane 0 as its lowest bit."""
    narrow = ir.IntType(mask.width)
    return operation(types.int64, (mask,), lambda b, x: b.zext(b.bitcast(x, narrow), _INT64))


@intrinsic(prefer_literal=True)
def as_mask(_: Any, number: Any, width: Any) -> Any:
    """Undo `bits`."""
    lanes = Lanes(types.boolean, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = builder.trunc(values[0], ir.IntType(lanes.width))
        return builder.bitcast(narrow, ir.VectorType(ir.IntType(1), lanes.width))

    return lanes(types.int64, width), generate


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return number(number), generate


@intrinsic
def tally(_: Any, counts: Any, mask: Any) -> Any:
    """Add 1 to the integer lanes that `mask` picks."""
    return operation(counts, (counts, mask), lambda b, c, m: b.sub(c, b.sext(m, c.type)))


@intrinsic
def total(_: Any, counts: Any) -> Any:
    return operation(
        counts.dtype, (counts,), lambda b, c: call(b, "vector.reduce.add", c.type.element, c)
    )


@intrinsic
def float_total(_: Any, a: Any) -> Any:
    """Add the lanes half to half, in the same order on every processor."""

    def emit(builder: Any, x: Any) -> Any:
        while half := x.type.count // 2:
            picks = [ir.VectorType(_INT32, half)([*range(i, i + half)]) for i in (0, half)]
            x = builder.fadd(*(builder.shuffle_vector(x, x, pick) for pick in picks))
        return builder.extract_element(x, _INT32(0))

    return operation(a.dtype, (a,), emit)


@intrinsic
def count(_: Any, mask: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return builder.zext(builder.ctpop(builder.bitcast(x, ir.IntType(mask.width))), _INT64)

    return operation(types.int64, (mask,), emit)
