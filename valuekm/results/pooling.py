"""Curves cut down to what can be shown: a few groups, none of them too small."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from valuekm.core.audit import AuditLine
from valuekm.core.groups import GROUPS_SHOWN, OTHER, largest_groups
from valuekm.core.options import Options
from valuekm.estimators.value import ValueCurve
from valuekm.results import privacy
from valuekm.results.curve_set import CurveSet

C = TypeVar("C", bound=CurveSet)


def withheld(whole: C, keep: Any, least: int) -> C:
    """The curves with nothing that rests on fewer than `least` members."""
    if not least:
        return whole
    whole = _trimmed(whole, least)
    small = privacy.withholding(whole.sizes, least, keep, subtractable=whole.kind.subtractable)
    if not small.groups or len(whole.curves) == 1:
        return whole
    detail = f'They are shown together as "{OTHER}".' if small.pooled else "They are left out."
    if small.host:
        detail = f'They and "{small.host[0]}" are shown as "{OTHER}".'
    item = f"{whole.measure.members} in groups too small to show"
    line = AuditLine(item, small.members, detail, notable=small.members < least)
    why = "They are not named or compared, as that would show individuals."
    count = AuditLine(f"groups of fewer than {least}", len(small.groups), why, notable=True)
    joining, dropped = (small.groups + small.host, []) if small.pooled else ([], small.groups)
    shown = _regrouped(whole, joining, line, dropped)
    # A finding about the groups as they were would undo the pooling.
    hidden = small.host or len(small.groups) == len(whole.curves)
    unpooled = None if hidden else shown.unpooled
    return replace(shown, lines=(*shown.lines, count), unpooled=unpooled, least=least)


def pooled(whole: C, keep: Any = None) -> C:
    """The largest groups, `keep` among them, and the rest as one."""
    shown = largest_groups(whole.sizes, keep, 0)
    rest = tuple(group for group in whole.curves if group not in (*shown, OTHER))
    if rest and rest not in whole.pools:
        detail = f'Charts and tables have room for {GROUPS_SHOWN}, and show the rest as "{OTHER}".'
        whole.pools[rest] = _regrouped(whole, rest, AuditLine("groups pooled", len(rest), detail))
    pool: C = whole.pools.get(rest, whole)
    return pool


def check_shareable(curves: CurveSet, options: Options, named: Iterable[Any] = ()) -> None:
    """Refuse curves whose chart, or whose `named` groups, would give anybody away."""
    privacy.check_not_ids("by", curves.by, len(curves.groups), sum(curves.sizes.values()), options)
    drawn = [pooled(curves, curves.label(options.control)), *map(pooled, curves.others)]
    sizes = [size for each in drawn for size in each.sizes.values()]
    if curves.by:
        smallest = min(sizes + [curves.sizes[group] for group in named])
        fix = "Filter it out, or choose the full report."
        privacy.check_size(smallest, "A group on screen is tiny", fix)


def _regrouped(whole: C, joining: Sequence[Any], line: AuditLine, dropped: Sequence[Any] = ()) -> C:
    """The curves with some groups joined to the pool, or dropped. The finding still has all."""
    pool = {group: c for group, c in whole.curves.items() if group in joining or group == OTHER}
    gone = {*pool, *dropped}
    curves = {group: curve for group, curve in whole.curves.items() if group not in gone}
    if pool:
        first, *others = pool.values()
        curves[OTHER] = first.pooled(others)
    risk_sets = whole.risk_sets
    if risk_sets is not None:
        places = {group: place for place, group in enumerate(curves)}
        moves = [places.get(OTHER if group in pool else group, -1) for group in whole.curves]
        risk_sets = risk_sets.regrouped(moves)
    lines = (*whole.lines, line)
    return replace(
        whole, curves=curves, lines=lines, risk_sets=risk_sets, unpooled=whole.every_group
    )


def _trimmed(whole: C, least: int) -> C:
    """Value curves without the last periods, which fewer than `least` customers have finished."""
    curves = {
        group: replace(curve, least=least) if isinstance(curve, ValueCurve) else curve
        for group, curve in whole.curves.items()
    }
    cut = sum(curves[group].end < curve.end for group, curve in whole.curves.items())
    if not cut:
        return replace(whole, curves=curves)
    detail = f"Fewer than {least} customers have finished their later periods."
    line = AuditLine("curves cut short", cut, detail)
    return replace(whole, curves=curves, lines=(*whole.lines, line))
