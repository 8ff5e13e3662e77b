"""`Page`: a result as a report's sections. A template has a cell for each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from valuekm.core.audit import AuditLine
from valuekm.core.options import Options
from valuekm.results.display import Block, Text
from valuekm.results.pages import tables


class Finding(NamedTuple):
    """The answer in a sentence, with any further sentences and a word or two above it."""

    sentence: str
    more: Iterable[str] = ()
    decision: Any = None
    badge: str = ""


class Tiles(dict[str, tuple[Any, ...]]):
    """Headline figures, shown and put in the JSON: `(label, value)`, and perhaps a formatter."""


class Record(dict[str, Any]):
    """Figures for the JSON alone."""


class ForIndex(NamedTuple):
    """For the index of `each`: the time that this page would choose, and its finding at several."""

    landmark: float
    findings: Mapping[float, str]


#: An audit line is shown as a caution.
Part = str | Block | AuditLine | Finding | Tiles | Record | ForIndex
Parts = Iterator[Part]
Section = TypeVar("Section", bound=Callable[..., Parts])


def section(heading: str) -> Callable[[Section], Section]:
    """Mark a method as a section. One that yields nothing is left out, with its heading."""

    def marked(method: Section) -> Section:
        method.heading = heading  # type: ignore[attr-defined]
        return method

    return marked


@dataclass(eq=False)
class Page:
    """The report of any result. A subclass has sections of its own, between finding and audit."""

    #: The table or the panel.
    data: Any
    options: Options
    #: Calls the analysis's own function.
    fit: Callable[[], Any]
    #: `call(name, function, ...)` makes any other call that the report should print.
    call: Callable[..., Any]
    #: Whether this is one of the pages of `each`.
    each: bool = False

    @classmethod
    def sections(cls) -> dict[str, str]:
        """The heading of each method that comes after the finding, in order."""
        own = {name: m.heading for name, m in vars(cls).items() if hasattr(m, "heading")}
        return (own or {"details": ""}) | {"audit": "Audit"}

    @cached_property
    def result(self) -> Any:
        return self.fit()

    def finding(self) -> Parts:
        self.result.check_shareable(self.options)
        yield Finding(self.result.headline, decision=getattr(self.result, "decision", None))
        yield from self.result.cautions

    def details(self) -> Parts:
        yield from (b for b in self.result.blocks() if not isinstance(b, Text) or b.tone == "plain")

    def audit(self) -> Parts:
        yield tables.audit([self.result.audit])
