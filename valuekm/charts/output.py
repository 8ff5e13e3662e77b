"""A spec as notebook output, and as JSON that is safe inside a page."""

import base64
import json
import os
import sys
from contextlib import suppress
from typing import Any

from valuekm.charts.theme import SCHEMA, Spec

MIME_TYPE = "application/vnd.vegalite.v5+json"


class ScriptSafeEncoder(json.JSONEncoder):
    """Writes JSON in which no label can close the <script> element around it."""

    def encode(self, o: Any) -> str:
        return super().encode(o).replace("<", "\\u003c")


def embed_options() -> dict[str, Any]:
    """Options for vega-embed.

    Its "view source" actions write the spec into a window as HTML, labels and all, and its
    "editor" action sends the data to another site. Only the export actions are offered.
    """
    actions = {"export": True, "source": False, "compiled": False, "editor": False}
    return {"renderer": "svg", "actions": actions}


def needs_picture() -> bool:
    """Whether a chart shown now should carry a PNG, which takes about 0.3 s to make.

    GitHub, nbconvert's exports and an untrusted notebook draw no spec, and show the PNG instead.
    JupyterLab adds one itself. It is known by the `deletedCells` that it sends with a cell.
    """
    from IPython.core.getipython import get_ipython

    shell: Any = get_ipython()
    if (
        _in_report()
        or os.environ.get("VALUEKM_PICTURES") == "0"
        or not hasattr(shell, "get_parent")
    ):
        return False
    return "deletedCells" not in shell.get_parent().get("metadata", {})


def mimebundle(spec: Spec, *, picture: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The data and metadata of a notebook output that draws a spec."""
    title = spec.get("title", "")
    title = title.get("text", "") if isinstance(title, dict) else title
    data: dict[str, Any] = {
        "text/plain": f"[Chart: {' '.join(title) if isinstance(title, list) else title}]"
    }
    if picture:
        import vl_convert

        # Showing a chart must fetch nothing, so one with a user's layer from a URL has no picture.
        with suppress(ValueError):
            png = vl_convert.vegalite_to_png(spec, allowed_base_urls=[])
            data["image/png"] = base64.b64encode(png).decode()
    # Colab draws charts only from HTML. Anywhere else, HTML would hide the output that the
    # front end can draw with no network.
    if "google.colab" in sys.modules and not _in_report():
        return data | _for_colab(spec), {}
    data[MIME_TYPE] = spec | {"$schema": SCHEMA}
    return data, {MIME_TYPE: {"embed_options": embed_options()}}


def _in_report() -> bool:
    """A report's page draws every spec itself, wherever it is made."""
    return "VALUEKM_REPORT" in os.environ


def _for_colab(spec: Spec) -> Any:
    import altair as alt

    safe = {"embed_options": embed_options(), "json_kwds": {"cls": ScriptSafeEncoder}}
    with alt.renderers.enable("colab", **safe):
        render: Any = alt.renderers.get()
        return render(spec | {"$schema": alt.SCHEMA_URL})
