"""One setting serves every month, from flags and from a parameter file."""

import pytest

from tests.reporting.conftest import LOG, shop
from valuekm.frontend.arguments import parse


@pytest.mark.parametrize("flags", [["--origin=-6 months"], ["--origin", "6 months before as_of"]])
def test_the_badge_gives_the_origin_that_was_used(make, flags):
    made = make("retention", shop(), **LOG, as_of="2024-12-31", **parse(flags).flags)
    assert made.soup.select_one(".vk-badge").text.endswith("customers at 2024-07-01")


def test_a_parameter_file_takes_relative_dates(make, tmp_path):
    (tmp_path / "p.yaml").write_text("new_since: -9 months\nas_of: last quarter end in the log")
    orders = shop().query("date < '2024-12-20'")
    made = make("retention", orders, **LOG, params=tmp_path / "p.yaml")
    assert made.soup.select_one(".vk-badge").text.endswith("new customers, from 2024-01-01")
    assert made.summary["figures"]["new_since"] == "2024-01-01"
    assert made.summary["figures"]["as_of"] == "2024-09-30"
