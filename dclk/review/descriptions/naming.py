"""Gives each cluster a short name that no other has."""

import re
from collections import defaultdict
from collections.abc import Sequence

from dclk.review.descriptions.traits.trait import Trait

_LONGEST_PAIR = 40  # characters of two traits that name a cluster where one would do
_SECOND_TRAIT = 0.7  # the least gap of a second trait in the first name, as a share of the first's


def proposed_names(traits: Sequence[Trait]) -> list[str]:
    """From the plainest to the most exact."""
    plain = [trait.tags[0] for trait in traits]
    names = [", ".join(plain[:count]) for count in (1, 2)]
    if len(traits) > 1 and traits[1].gap >= _SECOND_TRAIT * traits[0].gap:
        names = names[len(names[1]) <= _LONGEST_PAIR :]
    names += [f"{plain[0]}, {tag}" for tag in plain[2:]]
    for step in range(1, max(len(trait.tags) for trait in traits[:2])):
        exact = [trait.tags[min(step, len(trait.tags) - 1)] for trait in traits[:2]]
        names += [exact[0], ", ".join(exact)]
    return list(dict.fromkeys(names))


def distinct_names(proposals: Sequence[Sequence[str]], given: Sequence[str]) -> list[str]:
    """Clusters that propose one name all go on to their next, since it fits none of them alone.

    One that has no next keeps it, and a `given` name stays. The
    last resort is a cluster's first proposal with its number.

    >>> proposals = [["tea", "green tea"], ["tea", "black tea"], ["jam"], ["fruit"]]
    >>> distinct_names(proposals, ["", "", "", "Jam"])
    ['green tea', 'black tea', 'jam (2)', 'Jam']
    """
    names = list(given)
    taken = {_essence(name) for name in given}
    steps = {cluster: 0 for cluster, name in enumerate(given) if not name}
    while steps:
        wanted: dict[frozenset[str], list[int]] = defaultdict(list)
        for cluster, step in steps.items():
            own = proposals[cluster]
            beyond = step - len(own) + 1
            names[cluster] = own[step] if beyond <= 0 else own[0] + f" ({cluster})" * beyond
            wanted[_essence(names[cluster])].append(cluster)
        for essence, clusters in wanted.items():
            cornered = [each for each in clusters if steps[each] == len(proposals[each]) - 1]
            if essence not in taken and (len(clusters) == 1 or cornered):
                del steps[(cornered or clusters)[0]]
        taken |= wanted.keys()
        steps = {cluster: step + 1 for cluster, step in steps.items()}
    return names


def _essence(name: str) -> frozenset[str]:
    """The same for names that differ only in case, in order or by a plural."""
    parts = re.sub(r"(?<=\w{3})s\b", "", name.casefold()).split(", ")
    return frozenset(" ".join(sorted(part.split())) for part in parts)
