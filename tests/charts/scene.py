"""Specs rendered for real, by Vega, so that tests can look at what was drawn."""

import json
from dataclasses import dataclass

import vl_convert


@dataclass
class Scene:
    """Every item that Vega drew, as (the role of its mark, the kind of mark, the item)."""

    spec: dict
    items: list
    #: The vertices of each line and area.
    paths: list

    def marks(self, kind):
        """The data marks of a kind ("symbol", "rect", "rule", "text") that can be seen."""
        found = (item for role, mark, item in self.items if (role, mark) == ("mark", kind))
        return [item for item in found if item.get("opacity", 1) > 0]

    def lines(self, kind="line"):
        return [vertices for mark, vertices in self.paths if mark == kind]

    def texts(self, role):
        """The words of a role: "mark", "axis-label", "axis-title", "legend-label", ..."""
        return [i.get("text") for r, mark, i in self.items if (r, mark) == (role, "text")]

    def time(self, item):
        """An item's place on the x axis, in the axis's own units."""
        low, high = self.domain("x")
        return low + item["x"] / self.spec["width"] * (high - low)

    def value(self, item, edge="y"):
        """An item's place on the y axis."""
        low, high = self.domain("y")
        return high - item[edge] / self.spec["height"] * (high - low)

    def domain(self, channel):
        channels = (layer["encoding"].get(channel, {}) for layer in self.spec["layer"][0]["layer"])
        return next(found["scale"]["domain"] for found in channels if "scale" in found)


def render(spec, version="5.8"):
    """Draw a spec or an Altair chart. 5.8 is the version nearest to JupyterLab's."""
    spec = spec if isinstance(spec, dict) else spec.to_dict()
    text = json.dumps(spec, allow_nan=False)
    graph = vl_convert.vegalite_to_scenegraph(text, vl_version=version, show_warnings=True)
    scene = Scene(spec, [], [])
    _collect(graph["scenegraph"], scene)
    return scene


def _collect(mark, scene):
    if mark["marktype"] in ("line", "area") and mark["items"]:
        scene.paths.append((mark["marktype"], mark["items"]))
    for item in mark["items"]:
        if isinstance(item.get("text"), list):
            item["lines"], item["text"] = item["text"], " ".join(item["text"])
        scene.items.append((mark["role"], mark["marktype"], item))
        for child in item.get("items", []):
            _collect(child, scene)
