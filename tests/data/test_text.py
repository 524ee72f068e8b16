"""Every file that users bring becomes text in the same way."""

import random

import pytest

import dclk
from dclk.data.cells import read_text
from helpers import refusal

WESTERN = ["Zoë", "Søren", "Núñez", "Größe", "Hämäläinen", "O\u2019Neil", "Þórður", "Conceição"]
CYRILLIC = ["Иван", "Пётр", "Мария", "Ольга"]
UNICODE = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return save


def table(ids, width=2):
    rng = random.Random(0)
    lines = [["name", *(f"x{column}" for column in range(width))]]
    lines += [[name, *(f"{rng.random():.4f}" for _ in range(width))] for name in ids]
    return "".join(",".join(line) + "\n" for line in lines)


def rules(ids):
    return "clusters 2\n" + "".join(f'In("{name}", 0)  # {name}\n' for name in ids)


@pytest.mark.parametrize("encoding", ["cp1252", *UNICODE])
@pytest.mark.parametrize(
    "ids", [WESTERN, WESTERN[:1], WESTERN[1:2], ["Ação", "Maçã", "Pää", "Jää"]]
)
def test_tables_and_rules_agree_on_the_ids(saved, ids, encoding):
    assert dclk.read_data(saved(table(ids).encode(encoding)), "name").ids == ids
    circuits = dclk.compile_file(saved(rules(ids).encode(encoding)), ids=ids)
    assert circuits.rows.tolist() == list(range(len(ids)))


@pytest.mark.parametrize("width", [1, 20, 768])
def test_another_script_is_refused_until_its_encoding_is_named(saved, width):
    ids = [f"{name}{number}" for number in range(8) for name in CYRILLIC]
    path = saved(table(ids, width).encode("cp1251"))
    assert "with --encoding" in refusal(dclk.read_data, path, "name")
    assert dclk.read_data(path, "name", encoding="cp1251").ids == ids


@pytest.mark.parametrize("encoding", ["cp1251", "koi8_r", "gbk"])
def test_one_word_of_another_script_is_enough(saved, encoding):
    assert "with --encoding" in refusal(read_text, saved(table(["Bob", "Анна"]).encode(encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", *UNICODE])
def test_a_named_encoding_spares_a_file_in_unicode(saved, encoding):
    text = table(CYRILLIC)
    assert read_text(saved(text.encode(encoding)), encoding="cp1251") == text


def test_rules_and_lists_take_an_encoding_too(saved):
    path = saved(rules(CYRILLIC).encode("cp1251"))
    assert "with --encoding" in refusal(dclk.compile_file, path, ids=CYRILLIC)
    assert len(dclk.compile_file(path, ids=CYRILLIC, encoding="cp1251")) == 4
    assert read_text(path, encoding="cp1251") == rules(CYRILLIC)
    assert "not in --encoding ascii" in refusal(read_text, path, encoding="ascii")
    assert "not a known encoding" in refusal(read_text, path, encoding="klingon")


@pytest.mark.parametrize("remark", ["café".encode("cp1252"), "Привет".encode("cp1251"), b'"\x81'])
def test_a_comment_has_no_say_in_how_the_ids_are_read(saved, remark):
    ids = ["Zoë #1", "東京"]
    content = b"# " + remark + '\nApart("Zoë #1", "東京")  # '.encode() + remark
    assert dclk.compile_file(saved(content), 2, ids=ids).rows.tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1",
        "é",
        "1,2\n3,4\n",
        "?,?\n.,.\n",
        "$$,%%\n!!,@@\n#*#*#*",
        "5 €;7 €\n1 €;2 €\n",
        "Ã©,1\n",
        "a\x1b[0m,1\n",
        "1\x1f2.5\n3\x1f4.5\n",
        "😀,1\n東京,2\n서울,3\n",
        "👩\u200d👩\u200d👧\u200d👦,1\n" * 4,
        "xΩyΣzЖ,1\n",
        "1.5,2.5\n" * 100_000 + "é,3\n",
    ],
    ids=range(14),
)
def test_utf8_is_read_however_odd_it_looks(saved, text):
    assert read_text(saved(text.encode())) == text


def test_one_accent_late_in_a_large_file(saved):
    text = table([*(f"r{row}" for row in range(20_000)), "Zoë"])
    assert read_text(saved(text.encode("cp1252"))) == text


def test_noise_is_no_text(saved):
    assert "is not text" in refusal(read_text, saved(random.Random(0).randbytes(4000)))


def test_rows_that_a_crash_has_zeroed_are_not_lost_in_silence(saved):
    content = table([f"r{row}" for row in range(200)]).encode()
    start, stop = content.index(b"r100"), content.index(b"r102")
    path = saved(content[:start] + bytes(stop - start) + content[stop:])
    assert ":102: this is not text, or it is damaged" in refusal(dclk.read_data, path, "name")
