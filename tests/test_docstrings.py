"""The reference lists every public name, and their docstrings keep up with the code."""

import dataclasses
import doctest
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest

import dclk
from dclk.estimators.base import Estimator

ROOT = Path(__file__).parent.parent
ENTRY = re.compile(r"^::: (\S+)(?:\n +options:\n +members: \[(.*)\])?", re.MULTILINE)
PAGES = sorted((ROOT / "docs" / "reference").glob("*.md"))
ENTRIES = dict(entry for page in PAGES for entry in ENTRY.findall(page.read_text("utf-8")))
METHODS = [
    f"{name}.{method}" for name, listed in ENTRIES.items() for method in re.findall(r"\w+", listed)
]
ESTIMATORS = [
    "ConstrainedClustering",
    "ConstrainedKMeans",
    "DiscriminativeClustering",
    "IDECLK",
    "SCANLK",
]


def section(thing, title):
    """The heading line of each item in one numpydoc section."""
    found = re.search(rf"(?ms)^{title}\n-+\n(.*?)(?:^\w[\w ]*\n-+$|\Z)", inspect.getdoc(thing))
    return re.findall(r"(?m)^\S.*", found[1]) if found else []


def names_in(thing, title):
    heads = (line.partition(" : ")[0] for line in section(thing, title))
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


def parameters(thing):
    """A class that only dclk builds documents its attributes, and not its constructor."""
    if inspect.isclass(thing) and (
        dataclasses.is_dataclass(thing) or issubclass(thing, Warning) or thing is dclk.Batch
    ):
        return {}
    found = inspect.signature(thing).parameters
    return {name: parameter for name, parameter in found.items() if name != "self"}


def test_the_reference_lists_every_public_name():
    public = {f"dclk.{name}" for name in dclk.__all__}
    for module in (dclk.datasets, dclk.metrics, dclk.simulate):
        public |= {
            f"{module.__name__}.{name}"
            for name, value in vars(module).items()
            if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__
        }
    assert public <= ENTRIES.keys()


@pytest.mark.parametrize("name", [*ENTRIES, *METHODS])
def test_a_docstring_names_each_parameter_and_no_other(name):
    thing = pkgutil.resolve_name(name)
    assert thing.__doc__
    assert names_in(thing, "Parameters") == parameters(thing).keys()


@pytest.mark.parametrize("name", [*ENTRIES, *METHODS])
def test_a_stated_default_is_the_real_one(name):
    thing = pkgutil.resolve_name(name)
    for line in section(thing, "Parameters"):
        if stated := re.fullmatch(r"(\w+) : .*, default[= ](.*)", line):
            assert repr(parameters(thing)[stated[1]].default) == stated[2].replace('"', "'")


@pytest.mark.parametrize("name", [*ENTRIES, *METHODS])
def test_a_function_says_what_it_returns(name):
    thing = pkgutil.resolve_name(name)
    gives = not inspect.isclass(thing) and thing.__annotations__["return"] is not None
    assert bool(section(thing, "Returns")) == gives


@pytest.mark.parametrize("name", ENTRIES)
def test_a_class_or_function_has_an_example_that_pytest_runs(name):
    thing = pkgutil.resolve_name(name)
    assert section(thing, "Examples")
    assert doctest.DocTestParser().get_examples(thing.__doc__)
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    collected = settings["tool"]["pytest"]["ini_options"]["testpaths"]
    file = Path(inspect.getfile(thing)).resolve()
    assert any(file.is_relative_to(ROOT.resolve() / path) for path in collected)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_lists_the_shared_attributes(name):
    shared = {field for field in Estimator.__annotations__ if field.endswith("_")}
    assert names_in(getattr(dclk, name), "Attributes") >= shared


@pytest.mark.parametrize("name", ["IDECLK", "SCANLK"])
def test_the_papers_settings_are_stated(name):
    estimator = getattr(dclk, name)
    defaults = estimator().get_params()
    for parameter, value in estimator.preset("paper").get_params().items():
        item = re.search(rf"(?m)^{parameter} : .*(\n +.*)+", inspect.getdoc(estimator))[0]
        if value == defaults[parameter]:
            assert "Paper:" not in item
        else:
            stated = item.partition("Paper: ")[2].replace('"', "'").replace("`", "")
            assert stated.startswith(repr(value))
