"""Fields as ipywidgets. A widget is reused from one result to the next, so it keeps the focus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import ipywidgets as w

from valuekm.core.options import listed
from valuekm.frontend.calls import is_literal

#: The value of a field that is waiting for an answer.
UNANSWERED: Any = object()


@dataclass(frozen=True, eq=False)
class Field:
    """What one control should show."""

    name: str
    label: str
    kind: Literal["one", "many", "slider", "check", "text"]
    value: Any
    #: Each choice's text and value.
    choices: Sequence[tuple[str, Any]] = ()
    help: str = ""
    placeholder: str = ""
    mark: Literal["", "guessed", "asked"] = ""


class Control:
    """One field's widget, which reports the user's changes and no others."""

    def __init__(self, field: Field, on_change: Callable[[str, Any], None]) -> None:
        self.kind, self._name, self._on_change = field.kind, field.name, on_change
        self._offered = [text for text, _ in field.choices]
        self._choices = _with_value(field)
        self._showing = False
        options = _options(self._choices)
        self.widget = {
            "one": lambda: w.Dropdown(options=options),
            "many": lambda: w.SelectMultiple(options=options),
            "slider": lambda: w.SelectionSlider(options=options, readout=bool(field.label)),
            "check": lambda: w.Checkbox(indent=False),
            "text": lambda: w.Text(continuous_update=False),
        }[field.kind]()
        for name in ("field", field.kind, f"field-{field.name}"):
            self.widget.add_class(f"vk-{name}")
        self.widget.observe(self._changed, "value" if field.kind in ("check", "text") else "index")

    def fits(self, field: Field) -> bool:
        """Whether the widget can show a field. On the page, a slider keeps its first range."""
        if field.kind != "slider":
            return True
        same = self._offered == [text for text, _ in field.choices]
        return same and _place(field.value, self._choices) is not None

    def show(self, field: Field) -> None:
        """Bring the widget in line with a field."""
        self._showing = True
        try:
            with self.widget.hold_sync():
                self.widget.description, self.widget.tooltip = field.label, field.help
                for mark in ("guessed", "asked"):
                    add, remove = self.widget.add_class, self.widget.remove_class
                    (add if mark == field.mark else remove)(f"vk-{mark}")
                if field.kind == "check":
                    self.widget.value = bool(field.value)
                elif field.kind == "text":
                    self.widget.value, self.widget.placeholder = field.value, field.placeholder
                else:
                    self._select(field)
        finally:
            self._showing = False

    def _select(self, field: Field) -> None:
        if field.kind != "slider":
            before, self._choices = self._choices, _with_value(field)
            if _options(before) != _options(self._choices):
                self.widget.options = _options(self._choices)
        choices = self._choices
        wanted = listed(field.value) if field.kind == "many" else [field.value]
        places = tuple(_place(value, choices) for value in wanted)
        if field.kind == "many":
            self.widget.rows = min(max(len(choices), 2), 4)
        if field.kind != "many" or set(places) != set(self.widget.index):
            self.widget.index = places if field.kind == "many" else places[0]

    def _changed(self, change: Any) -> None:
        if self._showing:
            return
        value = change.new
        if self.kind == "many":
            value = [self._choices[place][1] for place in value] or None
        elif self.kind in ("one", "slider"):
            value = UNANSWERED if value is None else self._choices[value][1]
        if value is not UNANSWERED:
            self._on_change(self._name, value)


class Form:
    """Rows of controls."""

    def __init__(self, on_change: Callable[[str, Any], None]) -> None:
        self._on_change = on_change
        self._made: dict[tuple[str, str], Control] = {}
        #: The widgets that are showing, by name.
        self.widgets: dict[str, Any] = {}
        self._rows: list[Any] = []
        self.box = w.VBox().add_class("vk-form")

    def show(self, rows: Sequence[Sequence[Field]]) -> None:
        """Show these fields, and no others."""
        self.widgets = {field.name: self._widget(field) for row in rows for field in row}
        self._rows += [w.Box().add_class("vk-row") for _ in rows[len(self._rows) :]]
        for box, row in zip(self._rows, rows, strict=False):
            box.children = [self.widgets[field.name] for field in row]
        self.box.children = self._rows[: len(rows)]

    @property
    def clicked(self) -> bool:
        """Whether the change being reported came from the page, and not from Python."""
        return any(control.widget._property_lock for control in self._made.values())

    def _widget(self, field: Field) -> Any:
        key = field.name, field.kind
        if key not in self._made or not self._made[key].fits(field):
            self._made[key] = Control(field, self._on_change)
        self._made[key].show(field)
        return self._made[key].widget


def _with_value(field: Field) -> list[tuple[str, Any]]:
    """A field's choices, joined by its value if that is not among them."""
    wanted = listed(field.value) if field.kind == "many" else [field.value]
    missing = [(_text(value), value) for value in wanted if _place(value, field.choices) is None]
    choices = [*missing, *field.choices]
    if field.kind == "slider":
        choices.sort(key=lambda choice: choice[1] if isinstance(choice[1], int | float) else 0)
    return choices


def _options(choices: Sequence[tuple[str, Any]]) -> list[tuple[str, int]]:
    """ipywidgets compares its values, which a table would not survive. It gets their places."""
    return [(text, place) for place, (text, _) in enumerate(choices)]


def _place(value: Any, choices: Sequence[tuple[str, Any]]) -> int | None:
    """Where a value is among choices. A magic gives text, so "2" finds 2."""
    for place, (_, choice) in enumerate(choices):
        if choice is value or (is_literal(value) and is_literal(choice) and choice == value):
            return place
    texts = [None if choice is None else text for text, choice in choices]
    return texts.index(value) if isinstance(value, str) and value in texts else None


def _text(value: Any) -> str:
    if value is UNANSWERED or value is None:
        return "Choose…"
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:,.6g}"
    return str(value) if is_literal(value) else f"({type(value).__name__})"
