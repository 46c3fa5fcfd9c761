"""Integer lanes for the scan. A *word* is an int32 that holds two int16 values, its *halves*.

Most processors multiply and add halves twice as fast as they do float32 values.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils

from knnlab.neighbors.kernels.lanes import (
    Lanes,
    address_of,
    call,
    features_of,
    intrinsic,
    operation,
)

_HALF, _WORD = ir.IntType(16), ir.IntType(32)
# Instruction sets, widest first: the words in a register, and the instruction that multiplies them.
_MULTIPLIERS = {
    "+avx512bw": (16, "llvm.x86.avx512.pmaddw.d.512"),
    "+avx2": (8, "llvm.x86.avx2.pmadd.wd"),
    "+sse2": (4, "llvm.x86.sse2.pmadd.wd"),
}


def _has_avx512() -> bool:
    """Whether numba compiles for AVX-512, which its settings may forbid."""
    settings: Any = config
    if settings.CPU_FEATURES is not None:
        return "+avx512bw" in settings.CPU_FEATURES
    try:
        return bool(settings.ENABLE_AVX and binding.get_host_cpu_features().get("avx512bw"))
    except RuntimeError:  # LLVM cannot read some processors' features.
        return False


TILE = 8 if _has_avx512() else 2  # queries at once; their sums for a leaf must fit the registers


def _pick(builder: Any, x: Any, places: Any) -> Any:
    return builder.shuffle_vector(x, x, ir.VectorType(_WORD, len(places))(list(places)))


def _join(builder: Any, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    a, b = _join(builder, parts[: len(parts) // 2]), _join(builder, parts[len(parts) // 2 :])
    width = 2 * a.type.count
    return builder.shuffle_vector(a, b, ir.VectorType(_WORD, width)([*range(width)]))


def _halves(builder: Any, x: Any) -> Any:
    return builder.bitcast(x, ir.VectorType(_HALF, 2 * x.type.count))


@intrinsic
def as_words(_: Any, low: Any, high: Any) -> Any:
    """Round two vectors of floats, which must fit int16, to the halves of one vector of words."""
    words = ir.VectorType(_WORD, low.width)

    def emit(builder: Any, *floats: Any) -> Any:
        a, b = (builder.fptosi(call(builder, "rint", x.type, x), words) for x in floats)
        return builder.or_(builder.and_(a, words(0xFFFF)), builder.shl(b, words(16)))

    return operation(Lanes(types.int32, low.width), (low, high), emit)


@intrinsic
def for_each_query(_: Any, a: Any) -> Any:
    """Return `TILE` copies of the lanes, end to end."""
    return operation(Lanes(a.dtype, a.width * TILE), (a,), lambda b, x: _join(b, [x] * TILE))


@intrinsic(prefer_literal=True)
def for_each_row(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Return `width` copies of each of the `TILE` elements from `offset` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, parts = address_of(context, builder, array, *values[:2]), []
        for place in range(TILE):
            value = builder.load(builder.gep(first, [_WORD(place)]))
            single = builder.insert_element(ir.VectorType(_WORD, 1)(None), value, _WORD(0))
            parts.append(_pick(builder, single, [0] * width.literal_value))
        return _join(builder, parts)

    return Lanes(array.dtype, width.literal_value * TILE)(array, types.intp, width), generate


def _products(builder: Any, features: list[str], a: Any, b: Any) -> Any:
    width, usable = a.type.count, [row for name, row in _MULTIPLIERS.items() if name in features]
    if not usable:
        wide = ir.VectorType(_WORD, 2 * width)
        products = builder.mul(*(builder.sext(_halves(builder, x), wide) for x in (a, b)))
        return builder.add(*(_pick(builder, products, range(i, 2 * width, 2)) for i in (0, 1)))
    # LLVM does not find the instruction by itself, but fuses it with the sum where there is VNNI.
    (step, name), parts = usable[0], []
    signature = ir.FunctionType(ir.VectorType(_WORD, step), [ir.VectorType(_HALF, 2 * step)] * 2)
    multiply = cgutils.get_or_insert_function(builder.module, signature, name)
    for start in range(0, width, step):
        pieces = (_pick(builder, x, range(start, start + step)) for x in (a, b))
        parts.append(builder.call(multiply, [_halves(builder, x) for x in pieces]))
    return _join(builder, parts)


@intrinsic
def add_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """Add the product of the low halves of `a` and `b`, and that of their high halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.add(values[0], _products(builder, features_of(context), *values[1:]))

    return sums(sums, a, b), generate


@intrinsic
def gaps(_: Any, a: Any, b: Any) -> Any:
    """Return the absolute difference of each half."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        signed = builder.sub(_halves(builder, x), _halves(builder, y))
        return builder.bitcast(call(builder, "abs", signed.type, signed, cgutils.false_bit), x.type)

    return operation(a, (a, b), emit)


@intrinsic
def larger_halves(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, *words: Any) -> Any:
        x, y = (_halves(builder, word) for word in words)
        return builder.bitcast(call(builder, "smax", x.type, x, y), words[0].type)

    return operation(a, (a, b), emit)


@intrinsic
def pair_minima(_: Any, a: Any) -> Any:
    """Return the lesser of lanes 0 and 1, of lanes 2 and 3, and so on."""

    def emit(builder: Any, x: Any) -> Any:
        even, odd = (_pick(builder, x, range(i, a.width, 2)) for i in (0, 1))
        return call(builder, "smin", even.type, even, odd)

    return operation(Lanes(a.dtype, a.width // 2), (a,), emit)
