"""A finding is two short sentences at most: the answer, and what must be known with it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from valuekm.core.measures import upper_first

#: The most words that are easily read aloud, in a sentence and in a finding.
SENTENCE_WORDS, FINDING_WORDS = 25, 40
_MOST_CLAUSES, _MOST_NAMED = 3, 4

#: Ways to say one thing, from the fullest to the briefest; or the only way.
Wordings = str | Sequence[str]


class Said(NamedTuple):
    headline: str
    #: In full, the points that it shortened or had no room for.
    rest: list[str]


def said(answer: Wordings, *points: Wordings, asides: Iterable[Wordings] = ()) -> Said:
    """The answer and then its points, each in the fullest wording that leaves room for the rest.

    The answer is a sentence. The others are clauses that start with a word of ours, in lower case,
    the weightiest first. A point could change the decision, so it is always said or counted. The
    first aside is said only if there is no point, and if it fits.

    >>> said("Ship B.", asides=["that is all"])
    Said(headline='Ship B. That is all.', rest=[])
    >>> said("Ship B.", "but B is slow", "wait for C", asides=["that is all"])
    Said(headline='Ship B. But B is slow; wait for C.', rest=['That is all.'])
    >>> said("Ship B.", ["but B is " + "very " * 30 + "slow", "but B is slow"]).headline
    'Ship B. But B is slow.'
    """
    major, minor = ([ways for ways in map(_ways, each) if ways] for each in (points, asides))
    spoken = major or [[*ways, ""] for ways in minor[:1]]
    if spoken[_MOST_CLAUSES:]:
        named = spoken[: _MOST_CLAUSES - 1]
        spoken = [*named, [f"{len(spoken) - len(named)} more points are listed below"]]
    # Where the user's own names are so long that nothing fits, the briefest is the last tried.
    for first, *clauses in product(_ways(answer), *spoken):
        second = sentence(together(clauses))
        lengths = len(first.split()), len(second.split())
        if max(lengths) <= SENTENCE_WORDS and sum(lengths) <= FINDING_WORDS:
            break
    rest = [sentence(full) for full, *_ in (*major, *minor) if full not in clauses]
    return Said(f"{first} {second}".strip(), rest)


def _ways(wordings: Wordings) -> list[str]:
    return list(dict.fromkeys(filter(None, [wordings] if isinstance(wordings, str) else wordings)))


def together(clauses: Sequence[str]) -> str:
    """Clauses as one, with a single "but"."""
    upto = next((i for i, clause in enumerate(clauses) if clause.startswith("but ")), 0) + 1
    return "; ".join([*clauses[:upto], *(each.removeprefix("but ") for each in clauses[upto:])])


def sentence(clause: str) -> str:
    return clause and f"{upper_first(clause)}."


def joined(names: Sequence[str], joint: str = "and") -> str:
    """Names as they stand in a sentence.

    >>> joined(["a", "b", "c"], "or")
    'a, b or c'
    """
    *first, last = names
    return f"{', '.join(first)} {joint} {last}" if first else last


def some(names: Sequence[str], joint: str = "and", most: int = _MOST_NAMED) -> str:
    """The same, with any beyond the first few only counted."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return joined(names, joint)


def ever_fewer(word: Callable[[int], str]) -> list[str]:
    """The wordings of something that lists names, given the `most` that `some` may show.

    >>> ever_fewer(lambda most: some(list("abcd"), most=most))
    ['a, b, c and d', 'a, b and 2 others', 'a and 3 others']
    """
    return [word(most) for most in range(_MOST_NAMED, 1, -1)]
