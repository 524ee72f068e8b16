"""A write leaves the whole new file or the whole earlier one."""

import errno
import os
import stat
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from dclk_runtime import container, files
from dclk_runtime.files import check_writable, write_atomically
from helpers import refusal

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
writers = pytest.mark.parametrize(
    "write", [check_writable, lambda to: write_atomically(to, b"new")]
)

# It stops in the middle of its write, until a line or the end of its input comes.
HALTING = """
import sys
from dclk_runtime.files import write_atomically
def pieces():
    yield bytes(100_000)
    print(flush=True)
    sys.stdin.readline()
    yield b"end"
write_atomically(sys.argv[1], pieces())
"""


@pytest.fixture
def path(tmp_path):
    (earlier := tmp_path / "result").write_bytes(b"earlier")
    return earlier


def held(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


def halted(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child = subprocess.Popen([sys.executable, "-c", HALTING, path], **pipes)
    assert child.stdout.readline()
    return child


def test_a_kill_leaves_the_earlier_file_and_the_next_write_tidies_up(path):
    with halted(path) as child:
        child.kill()
    assert sorted(map(len, held(path.parent).values())) == [7, 100_000]
    assert path.read_bytes() == b"earlier"
    write_atomically(path, b"new")
    assert held(path.parent) == {"result": b"new"}


def test_a_living_writer_keeps_its_draft(path):
    with halted(path) as child:
        write_atomically(path, b"new")
    assert child.returncode == 0
    assert held(path.parent) == {"result": bytes(100_000) + b"end"}


@posix
def test_a_disk_that_fills_up_leaves_the_earlier_file(path):
    code = (
        "import resource, sys\nfrom dclk_runtime.files import write_atomically\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))\n"
        "write_atomically(sys.argv[1], [bytes(1000)] * 100)"
    )
    done = subprocess.run([sys.executable, "-Bc", code, path], capture_output=True)
    assert (
        f"DclkError: cannot write {path}: File too large\nhelp: make room" in done.stderr.decode()
    )
    assert held(path.parent) == {"result": b"earlier"}


def test_ctrl_c_leaves_the_earlier_file(path):
    def pieces():
        yield b"half"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, pieces())
    assert held(path.parent) == {"result": b"earlier"}


def test_checking_changes_nothing(path):
    before = path.stat().st_mtime_ns
    for name in (path.name, "new", "[long]" * 40):
        check_writable(path.with_name(name))
    assert (held(path.parent), path.stat().st_mtime_ns) == ({"result": b"earlier"}, before)


@writers
def test_paths_that_cannot_be_written(write, path):
    assert "help: its folder does not exist" in refusal(write, path.parent / "missing" / "x")
    for folder in (path.parent, f"{path.parent}/new/"):
        assert "help: give the name of a file" in refusal(write, folder)
    for bad in (path / "x", path.with_name("x" * 300)):
        assert refusal(write, bad).startswith(f"cannot write {bad}: ")
    assert held(path.parent) == {"result": b"earlier"}


@writers
@pytest.mark.parametrize(
    ("refused", "number", "words"),
    [
        ("xb", errno.EACCES, "read-only"),
        ("r+b", errno.EACCES, "open"),
        ("xb", errno.ENOSPC, "room"),
    ],
)
def test_the_system_has_the_last_word(write, refused, number, words, path, monkeypatch):
    """`os.access` would allow all three."""
    real = Path.open

    def refusing(self, mode="r", *rest, **keywords):
        if mode == refused:
            raise OSError(number, os.strerror(number))
        return real(self, mode, *rest, **keywords)

    monkeypatch.setattr(Path, "open", refusing)
    assert words in refusal(write, path).split("help: ")[1]
    assert held(path.parent) == {"result": b"earlier"}


def test_a_rename_is_tried_again_where_scanners_get_in_the_way(path, monkeypatch):
    real, refusals = Path.replace, []

    def busy(self, target):
        if refusals:
            raise refusals.pop()
        return real(self, target)

    monkeypatch.setattr(Path, "replace", busy)
    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    refusals += [PermissionError(errno.EACCES, "Access is denied")] * 5
    assert "another program has the file open" in refusal(write_atomically, path, b"new")
    assert held(path.parent) == {"result": b"earlier"}
    write_atomically(path, b"new")
    assert held(path.parent) == {"result": b"new"}


@posix
def test_a_link_stays_and_a_private_file_is_never_exposed(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)

    def pieces():
        yield from (b"%o" % stat.S_IMODE(each.stat().st_mode) for each in path.parent.glob(".*"))

    write_atomically(link, pieces())
    assert link.is_symlink()
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"600", 0o600)


@posix
def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable(pipe)
    threading.Thread(target=write_atomically, args=(pipe, [b"a", b"b"]), daemon=True).start()
    assert pipe.read_bytes() == b"ab"


@posix
def test_standard_output_adds_to_the_file_that_it_leads_to(path):
    code = "from dclk_runtime.files import write_atomically as w; w('/dev/stdout', b' result')"
    with path.open("wb", buffering=0) as log:
        log.write(b"before")
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
        log.write(b" after")
    assert path.read_bytes() == b"before result after"


def test_a_container_is_what_the_library_would_write_without_its_copies(path):
    tensors = {name: np.ones((3, 2), name).T for name in container._DTYPES}
    tensors |= {"scalar": np.array(2.0), "empty": np.zeros(0), "large": np.zeros(2**20)}
    tracemalloc.start()
    container.write(path, "test", 1, {"é": 1}, tensors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tensors["large"].nbytes / 10
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    whole = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    assert path.read_bytes() == safetensors.numpy.save(whole, metadata)
