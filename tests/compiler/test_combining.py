"""Circuits from rules, ids and other circuits."""

import itertools

import numpy as np
import pytest
import torch

import dclk
from dclk.estimators.constraints import gather
from dclk_runtime.ids import Suggestions
from helpers import normal, quick, refusal, saved_bytes

FIRST = "Together(0, 1) weight 2\nhunch: Apart(1, 2) confidence 0.8\nspan(2) {0..4}"
SECOND = "Apart(2, 3)\nIn(4, 1)\nTogether(3, 5)"
IDS = ["a", "b", "007", "d", "e", "f"]


def losses(circuits):
    return dclk.ExpertLoss(circuits, "none", "torch")(logits=normal(6, circuits.n_clusters))


@pytest.fixture(scope="module")
def first():
    return dclk.compile(FIRST, 3)


@pytest.fixture(scope="module")
def second():
    return dclk.compile(SECOND, 3, 6)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.dclk").write_text("Together(0, 1)\n", "utf-8")
    (tmp_path / "b.dclk").write_text("clusters 3\nApart(1, 2)\nApart(0, 1)\n", "utf-8")
    return tmp_path


class TestCombine:
    def test_it_is_the_joined_source(self, first, second, tmp_path):
        whole = dclk.compile(f"{FIRST}\n{SECOND}", 3, 6)
        both = dclk.combine(first, second)
        assert (len(both.shapes), both.n_points) == (len(whole.shapes), 6)
        assert list(both.texts) == list(whole.texts)
        assert list(both.names) == list(whole.names)
        assert saved_bytes(first + second, tmp_path) == saved_bytes(both, tmp_path)
        assert torch.equal(losses(dclk.load(tmp_path / "saved.dclkc")), losses(whole))

    def test_empty_sets_add_nothing(self, first, tmp_path):
        empty = dclk.compile("", 3)
        assert saved_bytes(empty + first + empty, tmp_path) == saved_bytes(first, tmp_path)

    def test_joint_groups_cross_the_parts(self, second):
        text = "Together(0, 1)\nApart(1, 2)"
        joint, whole = (dclk.compile(t, 3, joint=True) for t in (text, f"{text}\n{SECOND}"))
        both = dclk.combine(joint, second)
        assert both.joint.group_of.tolist() == [0, 0, 0, -1, 0]
        assert torch.equal(losses(both), losses(whole))
        assert dclk.combine(joint, second, joint=False).joint is None
        assert "use `dclk.combine(a, b)`" in refusal(joint.__add__, second)

    def test_ids_are_matched_by_name(self, first):
        forward, backward = (
            dclk.from_pairs([("a", "007")], None, 3, ids=i) for i in (IDS, IDS[::-1])
        )
        assert (forward + backward).rows.tolist() == [0, 2, 0, 2]
        assert list((first + backward).ids) == IDS[::-1]
        assert "row numbers of set 3 could" in refusal(dclk.combine, forward, backward, first)
        other = dclk.from_pairs([("u", "v")], None, 3, ids=list("uvwxyz"))
        assert "cannot add set 2 to a set with other ids" in refusal(dclk.combine, forward, other)

    def test_sets_that_do_not_fit_are_refused(self, first, second):
        assert "set 1 was compiled for 3 clusters, but set 2 for 4" in refusal(
            dclk.combine, first, dclk.compile("", 4)
        )
        few = dclk.compile("", 3, 4)
        assert "for 6 points, but set 2 for 4" in refusal(dclk.combine, second, few)
        assert "has 4 rows, but the constraints need 5" in refusal(dclk.combine, first, few)
        assert "at least one" in refusal(dclk.combine)
        assert "combine(*sets)" in refusal(dclk.combine, [first, second])
        assert "not str" in refusal(dclk.combine, first, "rules.dclk")


class TestFit:
    def test_files_circuits_and_pairs_are_one_set(self, files):
        dclk.compile("In(5, 2)", 3).save("c.dclkc")
        given = ["a.dclk", files / "b.dclk", "c.dclkc"]
        circuits = gather(given, [("e", "f")], None, IDS, 6, None)
        assert circuits.n_clusters == 3
        found = [circuits.statement(index).file for index in range(5)]
        assert found == ["a.dclk", str(given[1]), str(given[1]), "c.dclkc", ""]
        assert circuits.describe([0, 3, 4]).splitlines() == [
            "  a.dclk, line 1: Together(0, 1)",
            "  c.dclkc, line 1: In(5, 2)",
            '  statement 4: Together("e", "f")',
        ]

    def test_one_file_is_known_but_not_named(self, files):
        circuits = gather(["b.dclk"], None, None, None, 6, None)
        assert circuits.statement(-1).file == "b.dclk"
        assert circuits.describe([0]) == "  line 2: Apart(1, 2)"
        assert gather([], None, None, None, 6, None) is None

    def test_files_must_agree_on_the_clusters(self, files):
        (files / "c.dclk").write_text("clusters 4", "utf-8")
        given = ["a.dclk", "b.dclk", "c.dclk"]
        assert "3 in b.dclk, and 4 in c.dclk" in refusal(gather, given, None, None, None, 6, None)
        assert gather(given, None, None, None, 6, 5).n_clusters == 5
        assert "use must_link=" in refusal(gather, [[0, 1]], None, None, None, 6, 3)

    def test_a_conflict_between_files_names_both(self, files):
        with pytest.warns(dclk.ConflictWarning, match=r"a.dclk, line 1.*\n.*b.dclk, line 3"):
            quick("linear", None).fit(normal(30, 2).numpy(), constraints=["a.dclk", "b.dclk"])


class TestRuleCircuits:
    @pytest.mark.filterwarnings("ignore::dclk.DclkWarning")
    @pytest.mark.parametrize(
        "text",
        ["Triplet({}, {}, {})", "Apart({}, {}) or In({}, 1)", "size(2..) {{{}, {}, {}}} in 0"],
    )
    def test_it_is_the_formatted_source_however_points_repeat(self, text):
        rows = [row for row in itertools.product([4, 0, 2], repeat=3) if len(set(row)) > 1]
        rule = dclk.Rule(f"tag: {text.format(*'abc')} weight 2")
        circuits = rule.circuits(torch.tensor(rows), 3)
        written = dclk.compile(
            "\n".join(f"{text.format(*r)} weight 2" for r in rows), 3, check=False
        )
        assert circuits.rows.tolist() == written.rows.tolist()
        assert list(circuits.names) == ["tag"] * len(rows)
        assert torch.allclose(losses(circuits), losses(written), rtol=1e-12)

    def test_ids_and_scores_are_kept_in_the_file(self, tmp_path):
        rule = dclk.Rule("Apart(a, b) confidence 0.9")
        rule.circuits([("007", "a"), ("b", "f")], 3, weight=[1, 4], ids=IDS).save(tmp_path / "x")
        assert dclk.load(tmp_path / "x").statement(1) == dclk.Statement(
            'Apart("b", "f")', "", 0, (1, 5), 4.0, 0.9, 0
        )

    def test_a_million_rows_compile_one_statement_for_each_pattern(self, monkeypatch):
        from dclk_compiler import rules

        rule, calls, expand = dclk.Rule("Apart(a, b) or In(c, 0)"), [], rules.expand_statement
        monkeypatch.setattr(rules, "expand_statement", lambda *a: calls.append(1) or expand(*a))
        points = np.random.default_rng(0).integers(100, size=(10**6, 3))
        labels = np.arange(100) % 3
        a, b, c = labels[points.T]
        assert (rule.circuits(points, 3).satisfied(labels) == ((a != b) | (c == 0))).all()
        assert 0 < len(calls) < 10

    def test_constant_rows_are_named(self):
        rows = [(0, 1), (2, 2), (3, 3)]
        assert "points[1] is [2, 2], for which the rule can never" in refusal(
            dclk.Rule("Apart(a, b)").circuits, rows, 3
        )
        with pytest.warns(dclk.DclkWarning, match=r"points\[1\] .* always holds, .* for 1 more"):
            assert len(dclk.Rule("Together(a, b)").circuits(rows, 3)) == 3

    def test_no_rows_and_one_variable(self):
        rule = dclk.Rule("In(a, 1)")
        assert (len(rule.circuits([], 2)), rule.circuits([], 2).shapes) == (0, ())
        assert rule.circuits([3, 1], 2).rows.tolist() == [3, 1]

    @pytest.mark.parametrize(
        ("points", "settings", "words"),
        [
            ([(0, 1, 2)], {}, "shape (m, 2), not (1, 3)"),
            ([(1, 4)], {"n_points": 4}, "count from 1"),
            ([(0, 1)], {"weight": 0}, "above 0"),
            ([(0, 1)], {"confidence": [1, 1]}, "shape (2,)"),
            ([("a", "b")], {}, "ids="),
            ([("a", 1)], {"ids": IDS}, "mixes numbers"),
            ([(70, 80)], {"ids": [70, 80]}, "give ids as text"),
            ([("a", "b"), ("a", "7")], {"ids": IDS}, "[1] has the unknown id '7'\nhelp: did you"),
        ],
    )
    def test_faults(self, points, settings, words):
        assert words in refusal(dclk.Rule("Apart(a, b)").circuits, points, 3, **settings)


class TestIds:
    def test_numbers_that_are_also_ids_of_other_rows_are_refused(self):
        message = refusal(dclk.from_pairs, [(1, 2)], None, 2, ids=[1, 2, 3])
        assert "could be row 1, or the id of row 0" in message
        assert dclk.from_pairs([("1", "2")], None, 2, ids=[1, 2, 3]).rows.tolist() == [0, 1]
        assert dclk.from_pairs([(1, 2)], None, 2, ids=range(3)).rows.tolist() == [1, 2]

    def test_an_unknown_id_gets_a_suggestion_everywhere(self):
        mangled = dclk.from_pairs([("7", "a")], None, 2, ids=["a", "b", "7", "d", "e", "f"])
        for report in (
            refusal(mangled.match_ids, IDS),
            refusal(dclk.compile, 'Apart("7", "a")', 2, ids=IDS),
            refusal(gather, None, None, [("7", "a")], IDS, 6, 2),
        ):
            assert "help: did you mean `007`? Spreadsheets drop the zeros" in report

    def test_suggestions_reach_the_end_of_a_long_list(self):
        advice = Suggestions([*(f"doc-{n}" for n in range(100_000)), "00420", "Zebra"]).advice
        for typed in ("DOC-99998", "doc-99998 ", "odc-99998", "oc-99998", "xdoc-99998"):
            assert advice(typed) == "did you mean `doc-99998`?"
        assert "`00420`" in advice("420.0")
        assert "`Zebra`" in advice("zebbras")
        assert "rounded" in advice("1.23457E+11")
        assert advice("quite another") == "the ids look like `doc-0`"
