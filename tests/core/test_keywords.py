import ast
import re
import shlex
from pathlib import Path

import pytest

import valuekm as vk
from valuekm.core.keywords import as_flags, keyword
from valuekm.core.options import OPTIONS
from valuekm.frontend.arguments import parse

ANY = "|".join(OPTIONS)
UNDERSCORED = "|".join(name for name in OPTIONS if "_" in name)
#: An option in backticks, with a value, or with an underscore, in text that holds no Python call.
SPELT = re.compile(rf"(?s)^(?!.*vk\.).*(`({ANY})`|\b({ANY})=|\b({UNDERSCORED})\b)")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("date_format", "%d %b %Y"),
        ("title", "-it's `by` as_of=1"),
        ("keep", ["Region, EU", 'say "a"']),
        ("split", {"10% off": 0.9, "B": 0.1}),
        ("cost", -3),
        ("final", True),
        ("final", False),
    ],
)
def test_what_a_message_advises_can_be_pasted_into_python_and_a_shell(name, value):
    assert eval(f"dict({keyword(name, value)})") == {name: value}
    with as_flags():
        advice = keyword(name, value)
    assert parse(shlex.split(advice)).options([name], "") == {name: value}


def test_python_is_spoken_again_after_an_error_among_flags():
    with pytest.raises(vk.DataError, match="--level"), as_flags():
        vk.kaplan_meier(time=[1], event=[1], level=95)
    assert keyword("level") == "`level`"


def sentences(path):
    """The pieces of text in a module, other than its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return [text for text in texts if isinstance(text, str) and " " in text]


def test_no_message_spells_an_option_out_by_itself():
    paths = Path(vk.__file__).parent.rglob("*.py")
    spelt = [text for path in paths for text in sentences(path) if SPELT.match(text)]
    # An audit item, which programs look up, and a value that is typed alike everywhere.
    assert [text for text in spelt if "before as_of" not in text] == ["first seen before new_since"]
