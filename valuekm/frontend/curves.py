"""Analyses whose curves can be compared and styled, and so make more than one call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from valuekm.core.options import CHART, FIGURE, OPTIONS, Option, Options, check_names
from valuekm.frontend.analysis import Analysis, charts_of
from valuekm.frontend.calls import Call, Variable
from valuekm.frontend.signatures import options_of

_COMPARING = ("control", "horizon")
_VALUE_CURVES = ("value_kaplan_meier", "revenue_retention", "customer_value", "customer_retention")
_USUAL_RULE = 2


class Compared(Analysis):
    """Curves, which are compared if any option of `Curves.compare` is given."""

    def own_options(self) -> dict[str, Option]:
        return options_of(self.function, "vk.Curves.compare") | CHART | FIGURE

    def calls(self, subject: Variable, options: Options) -> list[Call]:
        asked = options.given(options_of("vk.Curves.compare"))
        comparing = [Call("comparison", "curves.compare", (), asked)] if asked else []
        return [self.fit(subject, options), *comparing]

    def idle(self, options: Options) -> set[str]:
        return super().idle(options) | (set() if options.given(_COMPARING) else {"desirable"})

    def showing(self, options: Options) -> Sequence[str]:
        hidden: tuple[str, ...] = (
            () if options.given(_COMPARING) else ("horizon",) if options.by else _COMPARING
        )
        hidden += () if options.by else ("adjust",)
        return [name for name in self.controls if name not in hidden]

    def shown(self, variables: Mapping[str, Any], options: Options) -> Any:
        others = [variables["classical"]] if "classical" in variables else []
        result = variables.get("comparison", variables["curves"])
        return result.styled(*others, **options.given(CHART | FIGURE))

    def charts(self, variables: Mapping[str, Any], options: Options) -> dict[str, Call]:
        charts = charts_of("curves", variables, options) | charts_of(
            "comparison", variables, options
        )
        if "classical" in variables and charts:
            charts["curves"] = replace(charts["curves"], arguments=(Variable("classical"),))
        return charts


class ValueCurves(Compared):
    """One of the value curves, by `curve`; with `after`, the classical curve beside it."""

    def own_options(self) -> dict[str, Option]:
        curve = replace(OPTIONS["curve"], default=_VALUE_CURVES[0], choices=_VALUE_CURVES)
        options = options_of(*(f"vk.{name}" for name in _VALUE_CURVES)) | super().own_options()
        for name in ("desirable", *FIGURE):
            del options[name]
        return options | {"curve": curve, "after": OPTIONS["after"]}

    def fit(self, subject: Variable, options: Options) -> Call:
        curve = _curve(options)
        takes = options_of(f"vk.{curve}")
        check_names(options.given(["gross"]), list(takes), curve)
        return Call(self.result, f"vk.{curve}", (subject,), options.given(takes))

    def calls(self, subject: Variable, options: Options) -> list[Call]:
        if options.after is None:
            return super().calls(subject, options)
        columns = {"time": "time", "event": "event", **options.given(["by", "level"])}
        return [
            Call("lapses", f"{subject.name}.lapses", (), {"after": options.after}),
            Call("classical", "vk.kaplan_meier", (Variable("lapses"),), columns),
            *super().calls(subject, options),
        ]

    def suggested(self, options: Options) -> dict[str, Any]:
        return {"curve": _curve(options), "after": None if options.by else _USUAL_RULE}


def _curve(options: Options) -> str:
    """The curve that is named, or else the usual one. Only revenue retention can be gross."""
    return options.curve or ("revenue_retention" if "gross" in options else _VALUE_CURVES[0])
