import inspect

import pytest

import valuekm as vk
from valuekm.core.options import DELIVERY, OPTIONS, Options
from valuekm.frontend.declared import ANALYSES, every_option


def test_the_table_of_help_has_every_keyword_and_no_other():
    taken = {name for analysis in ANALYSES.values() for name in analysis.options}
    assert OPTIONS.keys() == taken | {*DELIVERY, "note"}
    keywords = inspect.signature(vk.report).parameters.keys() - {"template", "data", "options"}
    assert keywords == DELIVERY.keys()


def test_defaults_and_choices_come_from_the_signatures():
    found = {name: (option.default, option.choices) for name, option in every_option().items()}
    assert found["interval"] == ("log-log", ("log-log", "log", "plain"))
    assert found["model"] == ("auto", ("auto", "knn", "tree", "forest", "two-model"))
    assert found["decimal"] == (None, (".", ","))
    assert found["folds"] == (5, ())


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("control", "007", "007"),
        ("by", "country", "country"),
        ("by", 'country, "Region, EU"', ["country", "Region, EU"]),
        ("by", ["a,b", "c"], ["a,b", "c"]),
        ("features", "age", ["age"]),
        ("horizon", "6", 6),
        ("horizon", "q3", "q3"),
        ("split", "A=0.9,x=y=0.1", {"A": 0.9, "x=y": 0.1}),
        ("split", {"007": "9", "NO": "1"}, {"007": 9, "NO": 1}),
        ("split", "A=90%,B=10%", {"A": 0.9, "B": 0.1}),
        ("margin", "40%", 0.4),
        ("level", "90%", 0.9),
        ("customers", "50,000", 50_000),
        ("cost", "2.5", 2.5),
        ("cost", "10% off=1,B=2", {"10% off": 1, "B": 2}),
        ("cost", {"007": "1"}, {"007": 1}),
        ("at_risk", "0,0.5", [0, 0.5]),
        ("at_risk", "false", False),
        ("final", "Yes", True),
        ("json", "out.json", "out.json"),
    ],
)
def test_text_is_read_as_the_option_means_it(name, written, value):
    assert OPTIONS[name].parse(name, written) == value


@pytest.mark.parametrize(
    ("name", "written", "message"),
    [
        ("horizon", "six", '`horizon` is "six". Give a number'),
        ("cost", "nan", "Give a number"),
        ("cost", "1,000", '`cost` is "1,000". Give a number'),
        ("cost", "A=1,2", "A=1,B=2"),
        ("cost", "A=1,A=2", "A=1,B=2"),
        ("split", "A=1,A=2", "A=0.9,B=0.1"),
        ("cost", "A=10%", "Give a number"),
        ("after", "1.5", "Give a whole number"),
        ("after", "1,5", "Give a whole number"),
        ("final", "perhaps", "Give true or false"),
        ("split", "0.9,0.1", "A=0.9,B=0.1"),
        ("date", ["a", "b"], "takes one value"),
        ("by", {"a": "b"}, "takes a plain list"),
    ],
)
def test_text_that_cannot_be_read_is_refused(name, written, message):
    with pytest.raises(vk.DataError, match=message):
        OPTIONS[name].parse(name, written)


def test_false_and_zero_count_as_given():
    assert Options(final=False, baseline=0, by=None) == {"final": False, "baseline": 0}
