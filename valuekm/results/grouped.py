"""What results have in common whose groups are rows of a table, and not curves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.groups import group_name, largest_groups
from valuekm.core.measures import Measure
from valuekm.core.options import Options
from valuekm.results import privacy
from valuekm.results.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Grouped(Result):
    lines: Audit
    by: tuple[Any, ...]
    #: Each group's customers.
    sizes: Mapping[Any, int]
    measure: Measure
    #: The groups that count in the whole, and that no sentence, chart or rounded table names.
    hidden: tuple[Any, ...] = field(default=(), kw_only=True)

    @cached_property
    def named(self) -> list[Any]:
        """The groups that a sentence may name."""
        return [g for g, size in self.sizes.items() if self.by and size and g not in self.hidden]

    @property
    def shown(self) -> list[Any]:
        """Those of them that charts have room for."""
        return largest_groups({group: self.sizes[group] for group in self.named})

    def name(self, group: Any) -> str:
        """A group as it stands in a sentence, where a bare number would be taken for a figure."""
        return group_name(group, *self.by)

    def _get_privacy_sizes(self) -> dict[Any, int]:
        """Return the sizes of the `named` groups, which must not count a customer twice."""
        return {group: self.sizes[group] for group in self.named}

    def withheld(self) -> Self:
        """The same result for a report, with no tiny group, nor one that would give it away."""
        small = privacy.withholding(self._get_privacy_sizes(), subtractable=True)
        if not small.groups:
            return self
        hidden = (*small.groups, *small.host)
        detail = "They count in the whole. Their own figures would show individuals."
        line = AuditLine("groups not shown", len(hidden), detail, notable=True)
        return replace(self, hidden=hidden, lines=(*self.lines, line))

    def check_shareable(self, options: Options) -> None:
        privacy.check_not_ids("by", self.by, len(self.sizes), sum(self.sizes.values()), options)
        if self.named:
            smallest = min(self.sizes[group] for group in self.named)
            privacy.check_size(
                smallest, "A group is tiny", "Filter it out, or choose the full report."
            )
