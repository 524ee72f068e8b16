"""A second device for machines without one. It has the CPU's values, and CUDA's rules.

    with StandIn() as card:
        x = x.to(card.device)
        with card.no_waits():
            step(x)

It refuses a CPU tensor in the device's work, and lists in `waits` all that makes a CUDA host wait.
"""

import sys
import weakref
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

# Every build of torch knows this type. PrivateUse1 would become the process's accelerator for good.
DEVICE = torch.device("lazy", 0)

_CPU = torch.device("cpu")
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# CUDA's kernels for these read a value too, though torch has no tag that says so.
_UNTAGGED = {"_linalg_check_errors", "histc", "isin", "_unique", "unique_dim_consecutive"}
_FILLS = {"masked_fill", "masked_fill_", "index_fill", "index_fill_"}
_SEEK_ZEROS_IN_BACKWARD = {"prod", "cumprod"}


class Wait(NamedTuple):
    what: str
    where: str  # the file and line that asked for it


class OnDevice(Tensor):
    """It says that it is on `DEVICE`. Its values are those of `held`, a tensor on the CPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        tensor = Tensor._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), keywords=None):
        raise RuntimeError("a tensor of the stand-in device is used outside `with StandIn()`")

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = isinstance(self, torch.nn.Parameter)
        return copy

    def tolist(self):
        return self.cpu().tolist()

    def __setitem__(self, index, value):
        """CUDA's `index_put_` copies a plain number from the host, unless a mask places it."""
        parts = index if isinstance(index, tuple) else (index,)
        arrays = [torch.as_tensor(part) for part in parts if hasattr(part, "__len__")]
        if arrays and isinstance(value, int | float):
            if len(arrays) == 1 and arrays[0].dtype == torch.bool:
                value = torch.tensor(value, dtype=self.dtype)
            else:
                value = torch.tensor(value, dtype=self.dtype).to(DEVICE)
        super().__setitem__(index, value)


class StandIn(TorchDispatchMode):
    device = DEVICE

    def __init__(self):
        super().__init__()
        self.waits = []
        self.uploads = []  # the copies from pinned memory: no waits, but no CUDA graph holds them
        self._pinned = weakref.WeakSet()
        self._generators = {}

    def __enter__(self):
        self._undo = undo = ExitStack()
        patch = undo.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(torch, "autocast", _autocast)
        patch.setattr(torch, "Generator", _generator_class(self._generators))
        patch.setattr(torch.__future__, "_overwrite_module_params_on_conversion", True)
        # Autograd has no thread for this device, and `torch.tensor` would fill it unseen.
        undo.enter_context(torch.autograd.set_multithreading_enabled(False))
        undo.callback(torch._C._set_only_lift_cpu_tensors, torch._C._only_lift_cpu_tensors())
        torch._C._set_only_lift_cpu_tensors(True)
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._undo.close()

    @contextmanager
    def no_waits(self):
        """As `torch.cuda.set_sync_debug_mode("error")`, but it names every wait of the block."""
        earlier = len(self.waits)
        yield
        assert not self.waits[earlier:], f"the host waited: {self.waits[earlier:]}"

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        name = operator.overloadpacket.__name__
        if name == "is_pinned":
            return self._is_pinned(arguments[0])
        if name == "_pin_memory":
            return self._pin(arguments[0].clone())
        if keywords.pop("pin_memory", False):
            return self._pin(operator(*arguments, **keywords))
        given = list(_tensors([*arguments, *keywords.values()]))
        wrappers = {id(tensor.held): tensor for tensor in given if isinstance(tensor, OnDevice)}
        target = keywords.get("device") or (DEVICE if wrappers else _CPU)
        arrives = target.type == DEVICE.type
        if not wrappers and not arrives:
            return operator(*arguments, **keywords)

        if name == "_to_copy":
            self._note_copy(arguments[0], arrives, keywords.get("non_blocking"))
        elif name == "copy_":
            arrives = isinstance(arguments[0], OnDevice)
            self._note_copy(arguments[1], arrives, any(arguments[2:]))
        elif name in _INDEXING:
            self._note_indexing(name, *arguments[:3])
        elif not name.endswith("_like") and not name.startswith("new_"):
            self._refuse_mixing(operator, given, keywords.get("generator"))
            if _reads_values(operator, name, arguments, keywords):
                self.waits.append(Wait(name, _caller()))

        held = {key: _mapped(_held, value) for key, value in keywords.items()}
        if arrives and "device" in held:
            held["device"] = _CPU
        result = operator(*_mapped(_held, arguments), **held)
        if not arrives:
            return result
        result = _mapped(
            lambda own: wrappers[id(own)] if id(own) in wrappers else OnDevice(own), result
        )
        if torch.Tag.inplace_view in operator.tags:
            return return_and_correct_aliasing(operator, arguments, keywords, result)
        return result

    def _pin(self, tensor):
        self._pinned.add(tensor.untyped_storage())
        return tensor

    def _is_pinned(self, tensor):
        return tensor.is_cpu and tensor.untyped_storage() in self._pinned

    def _note_copy(self, source, arrives, non_blocking):
        if not source.numel() or arrives == isinstance(source, OnDevice):
            return
        if not arrives:
            self.waits.append(Wait("copy to the host", _caller()))
        elif non_blocking and self._is_pinned(source):
            self.uploads.append(Wait("copy from pinned memory", _caller()))
        else:
            self.waits.append(Wait("copy from the host", _caller()))

    def _note_indexing(self, name, indexed, indices, values=None):
        indices = [index for index in indices if index is not None]
        is_number = values is not None and values.is_cpu and not values.ndim
        if indexed.is_cpu or (values is not None and values.is_cpu and not is_number):
            raise _mixed(name)
        masks = sum(index.dtype == torch.bool and not index.is_cpu for index in indices)
        if is_number and masks == len(indices) == 1:
            return  # it becomes `masked_fill_`
        if masks:
            self.waits.append(Wait("boolean mask", _caller()))
        elif is_number or any(index.is_cpu and index.numel() for index in indices):
            self.waits.append(Wait("index from the host", _caller()))

    def _refuse_mixing(self, operator, given, generator):
        """One number on the CPU may be read by elementwise work, as on CUDA."""
        takes_numbers = torch.Tag.pointwise in operator.tags or "fill" in operator.__name__
        written = given[0] if given and operator._schema.is_mutable else None
        for tensor in given:
            if tensor.is_cpu and (tensor.ndim or not takes_numbers or tensor is written):
                raise _mixed(operator)
        if generator is not None and generator._cdata not in self._generators:
            raise RuntimeError(f"Expected a generator of the device for {operator}, not the CPU's")


@contextmanager
def waits_in_steps():
    """A list of the waits in each step of training. A pass's first step may follow the reading of
    the last pass's loss, and is left out."""
    from benchmarks.card.fits import following_steps

    def note(is_first):
        if not is_first:
            steps.append(card.waits.copy())
        card.waits.clear()

    steps = []
    with StandIn() as card, following_steps(note):
        yield steps


def _reads_values(operator, name, arguments, keywords):
    if name == "repeat_interleave":
        return keywords.get("output_size") is None
    if name in _FILLS:
        return isinstance(arguments[-1], OnDevice)
    if name in _SEEK_ZEROS_IN_BACKWARD:
        return arguments[0].requires_grad
    return name in _UNTAGGED or not _READING.isdisjoint(operator.tags)


def _mixed(operator):
    return RuntimeError(f"Expected all tensors to be on the same device, in {operator}")


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _mapped(change, value):
    if isinstance(value, list | tuple):
        return type(value)(_mapped(change, part) for part in value)
    return change(value) if isinstance(value, Tensor) else value


def _held(tensor):
    return tensor.held if isinstance(tensor, OnDevice) else tensor


def _caller():
    frame = sys._getframe()
    while frame.f_globals.get("__name__", "").partition(".")[0] in ("torch", __name__):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def _generator_class(of_device):
    """The device's generators are the CPU's, so that a seed draws the same numbers on both."""
    real = torch.Generator

    class Kind(type):
        def __instancecheck__(cls, given):
            return isinstance(given, real)

        def __call__(cls, device="cpu"):
            if torch.device(device).type != DEVICE.type:
                return real(device)
            generator = real()
            of_device[generator._cdata] = generator
            return generator

    return Kind("Generator", (), {})


def _autocast(device_type, real=torch.autocast, **settings):
    return real("cpu" if device_type == DEVICE.type else device_type, **settings)
