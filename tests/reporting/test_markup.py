"""Markdown and images in a user's own template."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import valuekm as vk


@pytest.fixture
def page_of(make, tmp_path):
    def made(*cells):
        nbformat.write(new_notebook(cells=list(cells)), tmp_path / "t.ipynb")
        return make(tmp_path / "t.ipynb").soup.main

    return made


def test_dollars_are_money(page_of):
    text = "$5 to **about** $10"
    shown = new_code_cell(f"from IPython.display import Markdown; Markdown({text!r})")
    paragraphs = page_of(new_markdown_cell(text), shown).select("p")
    assert list(map(str, paragraphs)) == ["<p>$5 to <strong>about</strong> $10</p>"] * 2


def test_pasted_and_linked_images_are_inside_the_page(page_of, tmp_path):
    (tmp_path / "our logo.png").write_bytes(b"abc")  # YWJj in base 64
    pasted = {"a b.png": {"image/png": "YWJj"}}
    page = page_of(
        new_markdown_cell("![](attachment:a%20b.png)", attachments=pasted),
        new_markdown_cell('<img src="attachment:a b.png" width="9">', attachments=pasted),
        new_markdown_cell("![Logo](<our logo.png>) ![](data:image/png;base64,YWJj)"),
        new_code_cell("from IPython.display import Image; Image(url='our logo.png')"),
        new_code_cell("Image(b'abc', format='gif')"),
    )
    expected = [f"data:image/{kind};base64,YWJj" for kind in ["png"] * 5 + ["gif"]]
    assert [image["src"] for image in page.select("img")] == expected


def test_an_image_on_the_web_becomes_a_link(page_of):
    page = page_of(new_markdown_cell("![Logo](https://example.invalid/a.png)"))
    assert str(page.p) == '<p><a href="https://example.invalid/a.png">Logo</a></p>'


@pytest.mark.parametrize("source", ["gone.png", "attachment:gone.png", "t.ipynb"])
def test_a_missing_image_is_named(page_of, source):
    with pytest.raises(vk.DataError, match=f'shows "{source}"'):
        page_of(new_markdown_cell(f"![]({source})"))
