"""Which package may import which."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import dclk

ROOT = Path(__file__).parent.parent
FORBIDDEN = {
    "grammar": {"torch", "pysdd", "dclk", "dclk_compiler", "dclk_runtime"},
    "compiler": {"torch", "dclk"},
    "runtime": {"lark", "pysdd", "dclk", "dclk_compiler", "dclk_grammar"},
}


def loaded_by(code):
    code += "\nimport sys; print(*{name.split('.')[0] for name in sys.modules})"
    output = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    return set(output.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_no_import_statement_breaks_the_rules(folder):
    imported = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    assert f"dclk_{folder}" in imported
    assert not imported & FORBIDDEN[folder]


def test_compiling_and_inspecting_load_no_torch(tmp_path):
    (source := tmp_path / "a.dclk").write_text(
        "clusters 3\nApart(0, 1)\nspan(2) {0..99}\nsize(1) {3, 4}"
    )
    loaded = loaded_by(
        f"from dclk.cli.main import main\nassert main(['compile', {str(source)!r}]) == 0\n"
        f"assert main(['inspect', {str(source) + 'c'!r}]) == 0"
    )
    assert "lark" in loaded
    assert not loaded & {"torch", "numba", "sklearn", "pysdd", "scipy", "ortools", "pyarrow"}


def test_the_loss_loads_no_compiler():
    stored = str(ROOT / "tests" / "stored" / "version1.dclkc")
    loaded = loaded_by(
        f"import dclk, torch\ndclk.ExpertLoss(dclk.load({stored!r}))(torch.ones(40, 4))"
    )
    assert "llvmlite" in loaded
    assert not loaded & {"lark", "pysdd", "dclk_compiler", "dclk_grammar", "sklearn"}


def test_the_error_and_the_worker_load_nothing_heavy():
    assert not loaded_by("import dclk, dclk_compiler.sdd.worker; dclk.DclkError") & {
        "numpy",
        "torch",
    }


def test_every_public_name_resolves():
    assert all(getattr(dclk, name).__name__ == name for name in dclk.__all__)
    assert not hasattr(dclk, "missing")
