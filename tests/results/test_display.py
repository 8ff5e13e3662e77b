import numpy as np
import pandas as pd
import polars as pl
import pytest
from bs4 import BeautifulSoup

from valuekm.charts.output import MIME_TYPE
from valuekm.core.errors import DataError
from valuekm.results.display import Figure, Grid, Shown, Text, as_block, html, plain

MARKUP = '<img src=x onerror="alert(1)"> & $5 to $10'


class Answer(Shown):
    def __init__(self, make_spec):
        self.make_spec = make_spec

    def blocks(self):
        frame = pd.DataFrame(
            {
                "Group": ["a", "long"],
                "n": [12000, 7],
                "Rate": [0.012345, np.nan],
                "Is": ["up", "down"],
            }
        )
        return [Text("It rose.", "headline"), Figure(self.make_spec), Grid(frame, "By group")]


def test_printing_gives_aligned_text_and_builds_no_chart():
    assert str(Answer(make_spec=None)).splitlines() == [
        "It rose.",
        "",
        "By group",
        "Group       n    Rate  Is",
        "a      12,000  0.0123  up",
        "long        7     n/a  down",
    ]


def test_typing_a_result_shows_each_block_and_no_html_hides_the_chart(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda data, **_: shown.append(data))
    Answer(lambda: {"title": {"text": ["Two", "lines"]}})._ipython_display_()
    text = {"text/html", "text/plain"}
    assert [set(data) for data in shown] == [text, {MIME_TYPE, "text/plain"}, text]
    assert shown[1]["text/plain"] == "[Chart: Two lines]"


def test_text_stays_text_wherever_it_stands_and_is_kept_from_mathjax():
    page = html(Text(MARKUP, "note")) + html(Grid(pd.DataFrame({MARKUP: [MARKUP]}), MARKUP))
    strings = BeautifulSoup(page, "html.parser").find_all(string=True)
    assert strings == [MARKUP] * 4
    assert all(text.find_parent(class_="mathjax_ignore") for text in strings)
    assert BeautifulSoup(page, "html.parser").td["data-label"] == MARKUP


def test_a_table_with_no_rows_keeps_its_headings():
    table = BeautifulSoup(html(Grid(pd.DataFrame(columns=["a", "b"]))), "html.parser")
    assert [cell.text for cell in table.select("th, td")] == ["a", "b"]


def test_a_footnote_stands_under_its_table():
    grid = Grid(pd.DataFrame({"a": ["1*"]}), "Above", "* Below")
    assert list(BeautifulSoup(html(grid), "html.parser").strings) == ["Above", "a", "1*", "* Below"]
    assert plain(grid).splitlines() == ["Above", "a", "1*", "* Below"]


SALES = pd.DataFrame({"year": [2010, 2010, 2011], "land": ["a", "b", "a"], "sold": [1500, 2, 3]})


@pytest.mark.parametrize(
    ("part", "rows"),
    [
        (SALES.head(1), ["year|land|sold", "2010|a|1500"]),
        (SALES.tail(1), ["|year|land|sold", "2|2011|a|3"]),
        (SALES.head(0), ["year|land|sold"]),
        (SALES.groupby("year")[["sold"]].sum(), ["year|sold", "2010|1502", "2011|3"]),
        (SALES.groupby("land").size(), ["land|", "a|2", "b|1"]),
        (SALES.groupby("land")["land"].count(), ["land|land", "a|2", "b|1"]),
        (pd.Series([0.1 + 0.2, 1234.56]), ["|", "0|0.30", "1|1234.56"]),
        (
            SALES.pivot_table("sold", "land", "year"),
            ["land|2010|2011", "a|1500.0|3.0", "b|2.0|n/a"],
        ),
        (
            SALES.tail(2).groupby(["year", "land"]).agg({"sold": ["min", "count"]}),
            ["year|land|sold / min|sold / count", "2010|b|2|1", "2011|a|3|1"],
        ),
        (pd.Series([True], pd.to_datetime(["2024-03-01"]), name=0), ["|0", "2024-03-01|True"]),
        (pd.DataFrame([["x\ny", "z" * 99]], columns=["a", "a"]), ["a|a", "x\\ny|" + "z" * 99]),
        (pl.DataFrame({"id": [1234567, None]}), ["id", "1234567", "n/a"]),
        (pl.Series("year", [2010]), ["year", "2010"]),
    ],
)
def test_a_user_s_table_has_the_labels_and_digits_that_pandas_shows(part, rows):
    table = BeautifulSoup(html(as_block(part)), "html.parser")
    assert ["|".join(cell.text for cell in row) for row in table.select("tr")] == rows


def test_a_pivot_says_what_its_columns_are():
    assert as_block(SALES.pivot_table("sold", "land", "year")).caption == "Columns: year."


def test_text_and_blocks_are_taken_as_they_are_and_anything_else_is_refused():
    grid = Grid(SALES)
    assert (as_block("Up"), as_block(grid)) == (Text("Up"), grid)
    with pytest.raises(DataError, match="A DataFrameGroupBy cannot be shown"):
        as_block(SALES.groupby("year"))
