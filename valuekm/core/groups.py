"""Groups: their special labels and limits, and which of them are shown."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

#: The group when there is no `by`, the group of rows with no label, and the small groups pooled.
ALL, MISSING, OTHER = "all", "(missing)", "(other)"
#: Charts, reports and the explorer show this many groups and pool the rest.
GROUPS_SHOWN = 8
#: No curve is fitted for more groups than this.
MOST_GROUPS = 10_000
#: Patterns for the lower-case words of a control's label, from the surest to the least sure.
_CONTROLS = (
    r"(placebo|control|ctrl)s?( group| arm)?",
    r"(?!.*\b(no|non|not)\b).*\b(placebo|pbo|sham|controls?|ctrl)\b.*",
    r"(obs|observation|hold ?out|untreated|no treatment|vehicle|usual care"
    r"|standard( of care| care| therapy| treatment))( group| arm| only| alone)?",
)


def named_control(groups: Iterable[Any]) -> Any:
    """The one group whose label says that it is the control; None if none does, or several.

    >>> named_control(["Drug", "Placebo"]), named_control(["Lev", "Obs"]), named_control([0, 1])
    ('Placebo', 'Obs', None)
    """
    spelled = {g: " ".join(re.findall("[a-z]+", g.lower())) for g in groups if isinstance(g, str)}
    for pattern in _CONTROLS:
        if matches := [group for group, text in spelled.items() if re.fullmatch(pattern, text)]:
            return matches[0] if len(matches) == 1 else None
    return None


def label_text(group: object) -> str:
    """A label as it is shown. A gap in a column of whole numbers makes floats of them.

    >>> label_text(2.0), label_text(2.5), label_text("2.0")
    ('2', '2.5', '2.0')
    """
    return str(group).removesuffix(".0") if isinstance(group, float) else str(group)


def group_name(group: object, *columns: object) -> str:
    """A group as it stands in a sentence, where a bare number would be taken for a figure.

    >>> group_name("Placebo", "arm"), group_name(1.0, "hormon")
    ('Placebo', 'hormon = 1')
    """
    if isinstance(group, str):
        return group
    return f"{' / '.join(map(str, columns))} = {label_text(group)}"


def unlabelled(group: Any) -> bool:
    """Whether a group is of those who lack a label, in any of the columns that make it.

    >>> unlabelled("(missing) / 2025-01"), unlabelled("France")
    (True, False)
    """
    return isinstance(group, str) and MISSING in group.split(" / ")


def largest_groups(sizes: Mapping[Any, float], keep: Any = None, least: float = 1) -> list[Any]:
    """The largest groups with at least `least` members, `keep` before any other, in their order.

    >>> largest_groups({"a": 3, "b": 40, "c": 5}, least=5)
    ['b', 'c']
    """
    eligible = [group for group, size in sizes.items() if size >= least and group != OTHER]
    chosen = sorted(eligible, key=lambda group: (group != keep, -sizes[group]))[:GROUPS_SHOWN]
    return [group for group in eligible if group in chosen]
