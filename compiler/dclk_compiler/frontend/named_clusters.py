"""A file's names for clusters. They get their numbers once all its statements are known.

Until then a formula holds a negative placeholder for each, so `names` may stand anywhere.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, closest, quoted
from dclk_runtime.circuits.cluster_names import ClusterName, number_names
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import counted


@dataclass
class NamedClusters:
    declared: dict[str, syntax.NamedCluster] = field(default_factory=dict)
    placeholders: dict[str, int] = field(default_factory=dict)
    is_broken: bool = False  # a `names` line has a mistake, so not all of them are known
    _first_uses: list[syntax.Id] = field(default_factory=list)
    _name_of: dict[int, str] = field(default_factory=dict)  # of the numbers that were given

    def declare(self, cluster: syntax.NamedCluster) -> None:
        """The caller has checked its number against k."""
        name = cluster.name.value
        at = cluster.name.at
        if not name.strip():
            raise Mistake(at, "a cluster's name cannot be empty", "write a name, or leave it out")
        if name in self.declared:
            raise Mistake(at, f"the name {quoted(name)} is declared twice", "keep one of the two")
        if len(self.declared) == MAX_CLUSTERS:
            raise Mistake(at, f"there are more names than the limit of {MAX_CLUSTERS:,} clusters")
        self.declared[name] = cluster
        if (number := cluster.number) is None:
            return
        if (other := self._name_of.setdefault(number.value, name)) != name:
            message = f"cluster {number.value} is already called {quoted(other)}"
            raise Mistake(number.at, message, "a cluster has one name; give this another number")

    def placeholder(self, name: syntax.Id) -> int:
        if name.value not in self.placeholders:
            self.placeholders[name.value] = -1 - len(self.placeholders)
            self._first_uses.append(name)
        return self.placeholders[name.value]

    def undeclared(self) -> Iterator[Mistake]:
        """One for the first use of each such name."""
        for use in self._first_uses:
            if use.value not in self.declared:
                yield Mistake(use.at, f"unknown cluster {quoted(use.value)}", self._advise(use))

    def numbered(self, used: Collection[int], k: int | None) -> tuple[ClusterName, ...]:
        """`used` are the clusters that statements speak of by number."""
        given = {
            name: None if each.number is None else each.number.value
            for name, each in self.declared.items()
        }
        names = number_names(given, used)
        homeless = [each.name for each in names if k is not None and each.number >= k]
        if k is None or not homeless:
            return names
        name = homeless[0]
        reason = "each has another name"
        advice = "remove a name"
        if unnamed := set(range(k)).difference(each.number for each in names):
            reason += " or is used by its number"
            advice = f'say which it is, as in `names "{quoted(name)[1:-1]}" = {min(unnamed)}`'
        raise Mistake(
            self.declared[name].name.at,
            f"no cluster is free for the name {quoted(name)}: of {counted(k, 'cluster')}, {reason}",
            f"allow {k + len(homeless):,} clusters, or {advice}",
        )

    def _advise(self, use: syntax.Id) -> str:
        if guess := closest(use.value, self.declared):
            return f'did you mean "{quoted(guess)[1:-1]}"?'
        if use.value.isdigit():
            return "a cluster's number takes no quotes"
        return f'declare it with `names "{quoted(use.value)[1:-1]}"`'
