"""Parameters and records: plain values as they are, and a closed list of others under a `type`."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dclk.core.sections import Section, Tree, strings_tree
from dclk_runtime.container import can_hold

_LONGEST_IN_JSON = 64  # entries in a list of numbers or strings
_TWISTER_WORDS = 624
_SEQUENCES = {"list": list, "tuple": tuple}


class Unsavable(TypeError):
    """Its text names the kind of value."""


def encode_value(value: object) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"type": "float", "text": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            return {"type": "list" if isinstance(value, list) else "tuple", **_items(value)}
        case Mapping():
            items = {"keys": list(value), "values": list(value.values())}
            return {"type": "dict", **{name: _items(each) for name, each in items.items()}}
        case os.PathLike():
            return {"type": "path", "text": Path(value).as_posix()}
        case torch.device():
            return {"type": "device", "text": str(value)}
        case np.random.RandomState():
            return _random_state_tree(value)
        case torch.Tensor():
            return encode_value(value.detach().cpu().numpy())
    if hasattr(value, "__array__"):
        if can_hold(array := np.asarray(value)) and array.ndim and array.size:
            return {"type": "array", "values": array}
        if array.ndim == 1:
            return {"type": "objects", **_items(array.tolist())}
    raise Unsavable(type(value).__name__)


def decode_value(section: Section, name: str) -> Any:
    section.require(name in section.header, name)
    if not isinstance(value := section.header[name], dict):
        section.require(not isinstance(value, list), name)
        return value
    part = section.part(name)
    match kind := part.value("type", str):
        case "float":
            return float(part.choice("text", "nan", "inf", "-inf"))
        case "list" | "tuple":
            return _SEQUENCES[kind](_read_items(part))
        case "dict":
            return dict(zip(*(_read_items(part.part(n)) for n in ("keys", "values")), strict=True))
        case "path":
            return Path(part.value("text", str))
        case "device":
            return _read_device(part)
        case "random state":
            return _read_random_state(part)
        case "array":
            array: Any = part.tensors.get(f"{part.prefix}values")
            part.require(array is not None and array.size, "values")
            return array
        case "objects":
            return np.fromiter(_read_items(part), object)
    raise ValueError(f"`{part.prefix}type` is not valid")


def records_tree(records: list[dict[str, Any]]) -> Tree:
    """A table in which each run of records with the same keys is stored by columns."""
    runs: list[dict[str, list[Any]]] = []
    for record in records:
        if not runs or list(runs[-1]) != list(record):
            runs.append({key: [] for key in record})
        for key, value in record.items():
            runs[-1][key].append(value)
    return encode_value(runs)  # type: ignore[no-any-return]


def read_records(section: Section, name: str) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    section.require(type(runs := decode_value(section, name)) is list, name)
    for run in runs:
        section.require(type(run) is dict, name)
        section.require(all(type(k) is str and type(v) is list for k, v in run.items()), name)
        records += [dict(zip(run, row, strict=True)) for row in zip(*run.values(), strict=True)]
    return records


def _items(values: list[Any] | tuple[Any, ...]) -> Tree:
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    kinds = set(map(type, values))
    if len(values) > _LONGEST_IN_JSON:
        if kinds == {str}:
            return {"count": len(values), "strings": strings_tree(values)}
        if kinds in ({int}, {float}) and (array := np.array(values)).dtype == kinds.pop():
            return {"count": len(values), "numbers": array}
    items = list(map(encode_value, values))
    if any(isinstance(item, dict) for item in items):
        return {"count": len(items), "parts": {str(at): item for at, item in enumerate(items)}}
    return {"items": items}


def _read_items(part: Section) -> list[Any]:
    if part.has("items"):
        items = part.value("items", list)
        part.require(not any(isinstance(item, list | dict) for item in items), "items")
        return items
    count = part.integer("count", 1)
    if part.has("strings"):
        return part.strings("strings", count)
    if part.has("parts"):
        return [decode_value(part.part("parts"), str(at)) for at in range(count)]
    numbers: Any = part.tensors.get(f"{part.prefix}numbers")
    part.require(numbers is not None and numbers.shape == (count,), "numbers")
    return list(numbers.tolist())


def _read_device(part: Section) -> torch.device:
    try:
        return torch.device(part.value("text", str))
    except RuntimeError:  # a kind of device that this machine's torch has never heard of
        return torch.device("cpu")


def _random_state_tree(generator: np.random.RandomState) -> Tree:
    state: Any = generator.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        raise Unsavable(f"RandomState on {state['bit_generator']}")
    return {
        "type": "random state",
        "words": state["state"]["key"],
        "position": int(state["state"]["pos"]),
        "normal": float(state["gauss"]) if state["has_gauss"] else None,
    }


def _read_random_state(part: Section) -> np.random.RandomState:
    words = part.array("words", np.uint32, _TWISTER_WORDS)
    part.require(words[1:].any(), "words")  # or it would draw zeros for ever
    position = part.integer("position", 0, _TWISTER_WORDS)  # which NumPy takes on trust
    normal = part.number("normal") if part.has("normal") else 0.0
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", words, position, int(part.has("normal")), normal))
    return generator
