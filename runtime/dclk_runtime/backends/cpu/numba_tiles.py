"""Moves LANES rows of a matrix to and from vectors that each hold one column.

Rows are read a few entries at a time and transposed in registers. A processor's own gather and
scatter instructions take an entry at a time, and a scatter cannot add.
"""

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from dclk_runtime.backends.cpu.numba_vectors import (
    LANES,
    Intrinsic,
    Pointer,
    Values,
    address,
    after,
    as_doubles,
    shuffle,
)
from dclk_runtime.backends.numba_support import inline

_WORD = ir.IntType(64)


def _concatenate(builder: ir.IRBuilder, parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _transpose(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transposes each square that n vectors form side by side, by rounds of interleaving."""
    n = len(vectors)
    half = len(vectors) // 2
    for _ in range(n.bit_length() - 1):
        vectors = [
            shuffle(
                builder,
                vectors[i],
                vectors[i + half],
                [at // n * n + side + at % n // 2 + at % 2 * LANES for at in range(LANES)],
            )
            for i in range(half)
            for side in (0, half)
        ]
    return vectors


def _row(
    builder: ir.IRBuilder, matrix: ir.Value, offsets: ir.Value, lane: int, width: int
) -> tuple[ir.Value, ir.VectorType]:
    return address(builder, matrix, builder.load(builder.gep(offsets, [_WORD(lane)])), width)


@intrinsic
def _read_tile(
    _: object, matrix: types.Type, offsets: types.Type, columns: types.Type, width: types.Type
) -> Intrinsic | None:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        n = width.literal_value
        rows = []
        for lane in range(LANES):
            at, kind = _row(builder, arguments[0], arguments[1], lane, n)
            rows.append(builder.load(at, align=4, typ=kind))
        squares = [_concatenate(builder, rows[i::n]) for i in range(n)]
        for j, column in enumerate(_transpose(builder, squares)):
            at, _ = address(builder, arguments[2], _WORD(j * LANES), LANES)
            builder.store(as_doubles(builder, column), at, align=8)

    signature = types.void(matrix, offsets, columns, width)
    return (signature, generate) if isinstance(width, types.Literal) else None


@intrinsic
def _add_tile(
    _: object, matrix: types.Type, offsets: types.Type, columns: types.Type, width: types.Type
) -> Intrinsic | None:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        n = width.literal_value
        sources = (address(builder, arguments[2], _WORD(j * LANES), LANES) for j in range(n))
        squares = _transpose(builder, [builder.load(at, align=8, typ=t) for at, t in sources])
        for lane in range(LANES):  # in turn, since two lanes may have the same row
            square = squares[lane % n]
            first = lane // n * n
            part = shuffle(builder, square, square, list(range(first, first + n)))
            at, kind = _row(builder, arguments[0], arguments[1], lane, n)
            builder.store(builder.fadd(builder.load(at, align=8, typ=kind), part), at, align=8)

    signature = types.void(matrix, offsets, columns, width)
    return (signature, generate) if isinstance(width, types.Literal) else None


@inline
def locate_rows(offsets: Pointer, rows: Pointer, width: int, count: int, k: int) -> None:
    """The `offsets` of the next rows, of which `count` are left, `width` apart in `rows`."""
    for lane in range(LANES):
        offsets[lane] = rows[min(lane, count - 1) * width] * k  # idle lanes repeat the last


@inline
def read_rows(matrix: Pointer, offsets: Pointer, k: int, columns: Pointer) -> None:
    """`columns[j, lane] = matrix[offsets[lane] + j]`."""
    for j in range(0, k - 3, 4):
        _read_tile(after(matrix, j), offsets, after(columns, j * LANES), 4)
    if k & 2:
        _read_tile(after(matrix, k & ~3), offsets, after(columns, (k & ~3) * LANES), 2)
    if k & 1:
        _read_tile(after(matrix, k - 1), offsets, after(columns, (k - 1) * LANES), 1)


@inline
def add_to_rows(matrix: Pointer, offsets: Pointer, k: int, columns: Pointer) -> None:
    """`matrix[offsets[lane] + j] += columns[j, lane]`, in float64."""
    for j in range(0, k - 3, 4):
        _add_tile(after(matrix, j), offsets, after(columns, j * LANES), 4)
    if k & 2:
        _add_tile(after(matrix, k & ~3), offsets, after(columns, (k & ~3) * LANES), 2)
    if k & 1:
        _add_tile(after(matrix, k - 1), offsets, after(columns, (k - 1) * LANES), 1)
