"""Calls one kernel from another on a team of OpenMP's threads, with no Python in between."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from dclk_runtime.backends.cpu.numba_vectors import Intrinsic, Values

_WORD = ir.IntType(64)
_INT = ir.IntType(32)
_MEMBER = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
_START = ir.FunctionType(ir.VoidType(), [_MEMBER.as_pointer(), cgutils.voidptr_t, _INT, _INT])
_NEXT, _LAST, _FAILED, _ARGUMENTS = range(4)  # what the members share


@intrinsic
def in_team(
    _: object,
    start: types.Type,
    size: types.Type,
    first: types.Type,
    last: types.Type,
    work: types.Type,
    given: types.Type,
) -> Intrinsic:
    """Call `work(part, given)` for each part in `range(first, last)`.

    `start` is the address of `GOMP_parallel`, and `size` the team's. With 0, this thread does all.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        start, size, first, last, _, values = arguments
        fields = cgutils.make_anonymous_struct(builder, [first, last, _WORD(0), values])
        shared = cgutils.alloca_once_value(builder, fields)
        member = _member(context, builder.module, shared.type, work, given)
        address = builder.bitcast(shared, cgutils.voidptr_t)
        with builder.if_else(cgutils.is_null(builder, start)) as (alone, together):
            with alone:
                builder.call(member, [address])
            with together:
                function = builder.inttoptr(start, _START.as_pointer())
                builder.call(function, [member, address, builder.trunc(size, _INT), _INT(0)])
        failed = builder.load(cgutils.gep_inbounds(builder, shared, 0, _FAILED))
        with builder.if_then(cgutils.is_not_null(builder, failed)):  # only an allocation can fail
            context.call_conv.return_user_exc(builder, MemoryError, ("no room for the scratch",))

    return types.void(*[types.int64] * 4, work, given), generate


def _member(
    context: BaseContext,
    module: ir.Module,
    kind: ir.Type,
    work: types.Dispatcher,
    given: types.Type,
) -> ir.Function:
    """What each thread runs: it takes parts until none is left."""
    compiled = work.dispatcher.get_compile_result(types.void(types.int64, given))
    context.add_linking_libs([compiled.library])
    member = ir.Function(module, _MEMBER, module.get_unique_name("member"))
    member.linkage = "internal"
    builder = ir.IRBuilder(member.append_basic_block())
    shared = builder.bitcast(member.args[0], kind)
    field = [cgutils.gep_inbounds(builder, shared, 0, number) for number in range(4)]
    take, run, done = (member.append_basic_block() for _ in range(3))
    builder.branch(take)

    builder.position_at_end(take)
    part = builder.atomic_rmw("add", field[_NEXT], _WORD(1), "monotonic")
    builder.cbranch(builder.icmp_signed("<", part, builder.load(field[_LAST])), run, done)

    builder.position_at_end(run)
    status, _ = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, [part, builder.load(field[_ARGUMENTS])]
    )
    builder.atomic_rmw("or", field[_FAILED], builder.zext(status.is_error, _WORD), "monotonic")
    builder.branch(take)

    builder.position_at_end(done)
    builder.ret_void()
    return member
