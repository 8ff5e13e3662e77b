import json
import shutil

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from tests.browser import assert_charts_drawn
from tests.notebook import lab
from valuekm.charts.output import MIME_TYPE

OPENING = """%load_ext valuekm
import valuekm as vk
orders = vk.datasets.ecommerce()
orders["shop"] = orders.customer.mod(2).map({0: "<img src=x onerror=alert(1)>", 1: "$a$ b"})
from valuekm.charts.output import needs_picture
needs_picture()"""
NOT_OURS = {
    # A busy machine can miss this deadline, which the chart must not depend on.
    "[anywidget] Failed to initialize model.",
    # Notebook 7 throws this as it opens, before any cell has run.
    "Cannot read properties of undefined (reading 'schema')",
}


@pytest.mark.parametrize("app", lab.PAGES)
def test_the_explorer_follows_its_controls_and_is_saved_with_its_chart(app, visit, tmp_path):
    path = tmp_path / "live.ipynb"
    magic = "%vkm orders --customer customer --date date --value amount"
    lab.write_notebook(path, OPENING, magic, "%vkm orders --explore")
    screen = {"viewport": {"width": 1300, "height": 2000}}
    with lab.serve(tmp_path, app) as address:
        seen = visit(address(lab.PAGES[app].format("live")), **screen)
        page = seen.page
        lab.run_all(page)
        page.locator(lab.CHART).wait_for()
        page.locator(".jp-RenderedVegaLite svg.marks").first.wait_for()
        assert page.locator("svg.marks:visible").count() == 2  # the saved copy is hidden

        with lab.chart_changes(page):
            lab.control(page, "after_slider").press("ArrowRight")
        assert "lost after 3 months idle" in page.locator(lab.CHART).text_content()
        lab.control(page, "period").press("x")  # Jupyter's shortcut to cut the cell
        assert page.locator(".jp-CodeCell").count() == 3
        with lab.chart_changes(page):
            lab.choose(page, "period", "week")
        # Eighteen months of data reach past 70 weeks, and so must the slider.
        slider = lab.control(page, "after_slider")
        lab.until(lambda: float(slider.get_attribute("aria-valuemax")) > 70, 30)
        with lab.chart_changes(page):
            lab.choose(page, "by", "shop")
        with lab.chart_changes(page):
            lab.choose(page, "control", "$a$ b")
        with lab.chart_changes(page):
            lab.control(page, "horizon_slider").press("ArrowLeft")
        with lab.chart_changes(page):
            lab.choose(page, "curve", "Customer value")
        finding = page.locator(".vk-finding").inner_text()
        assert "<img src=x onerror=alert(1)> differs from $a$ b in value per customer" in finding

        lab.control(page, "as_of").fill("soon")
        lab.control(page, "as_of").press("Enter")
        page.locator(".vk-problem", has_text="not a date").wait_for()
        assert page.locator(lab.CHART).is_visible()

        page.locator(".jp-RenderedHTML", has_text=finding.strip()).wait_for(state="attached")
        page.locator(".jp-RenderedVegaLite", has_text="per customer").wait_for(state="attached")
        lab.command(page, "docmanager:save")
        assert seen.requests == []
        assert set(seen.errors) <= NOT_OURS

        saved = json.loads(path.read_text(encoding="utf-8"))
        assert MIME_TYPE in saved["cells"][2]["outputs"][-1]["data"]
        assert saved["cells"][0]["outputs"][-1]["data"]["text/plain"] == ["False"]
        # A copy has a kernel of its own, in which the widgets do not exist.
        shutil.copy(path, tmp_path / "saved.ipynb")
        page = visit(address(lab.PAGES[app].format("saved")), **screen).page
        page.locator("svg.marks:visible", has_text="per customer").wait_for()
        assert_charts_drawn(page, at_least=2)
        assert page.locator(".vk-explorer").count() == 0

        # A notebook that has been changed elsewhere is not trusted, and shows JupyterLab's PNG.
        saved["cells"][0]["source"] = "# From a colleague"
        (tmp_path / "untrusted.ipynb").write_text(json.dumps(saved), encoding="utf-8")
        page = visit(address(lab.PAGES[app].format("untrusted")), **screen).page
        page.locator(".jp-RenderedImage img").first.wait_for()


COUNTING = """import valuekm as vk
from valuekm.notebook.session import Session

def counted(self, attempt, carry_out=Session.carry_out):
    if attempt.choices.get("features"):
        with open("fits", "a") as file:
            print(len(attempt.choices["features"]), file=file)
    carry_out(self, attempt)

Session.carry_out = counted
vk.explore(vk.datasets.colon(), by="rx", control="Obs")"""
#: Three clicks, each as soon as the page shows progress and has dropped its question.
CLICKS = """async (list) => {
    const text = (name) => document.querySelector(name).textContent;
    for (const option of [...list.options].slice(1, 4)) {
        option.selected = true;
        list.dispatchEvent(new Event("change", { bubbles: true }));
        do await new Promise((resolve) => setTimeout(resolve, 50));
        while (!text(".vk-progress") || text(".vk-problem"));
    }
}"""


def test_typing_quick_clicks_and_a_double_click_in_jupyterlab(visit, tmp_path):
    lab.write_notebook(tmp_path / "live.ipynb", COUNTING)
    (report := tmp_path / "report.html").write_text("mine")
    with lab.serve(tmp_path) as address:
        page = visit(address("lab/tree/live.ipynb"), viewport={"width": 1300, "height": 1500}).page
        lab.run_all(page)
        page.locator(lab.CHART).wait_for()
        lab.control(page, "horizon").fill("1826")
        lab.control(page, "horizon").press("Enter")
        page.locator(".vk-finding", has_text="1,826").wait_for()

        page.locator(".vk-tabs .lm-TabBar-tab", has_text="Report").click()
        page.get_by_role("button", name="Write report").dblclick(delay=100)
        page.get_by_role("button", name="Replace it").wait_for()

        lab.choose(page, "question", "Uplift")
        page.locator(".vk-problem", has_text="Features").wait_for()
        assert report.read_text() == "mine"  # the kernel has dealt with both clicks by now
        lab.choose(page, "treated", "Lev")
        lab.choose(page, "model", "knn")
        page.locator(".vk-field-k").wait_for()
        with lab.chart_changes(page):
            lab.control(page, "features").evaluate(CLICKS)
        page.locator(".vk-busy").wait_for(state="detached")
        assert (tmp_path / "fits").read_text().split() == ["3"]


@pytest.mark.parametrize(("setting", "pictured"), [("", True), ("0", False)])
def test_outside_jupyterlab_a_chart_carries_its_own_picture(setting, pictured, monkeypatch):
    monkeypatch.setenv("VALUEKM_PICTURES", setting)
    fit = "import valuekm as vk\ncurves = vk.kaplan_meier(time=[1, 2], event=[1, 0])\ncurves"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(fit)])
    # With no folders to search, "python3" is this Python and not another environment's.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    NotebookClient(notebook, kernel).execute(cleanup_kc=True)
    (chart,) = [output.data for output in notebook.cells[0].outputs if MIME_TYPE in output.data]
    assert chart.get("image/png", "").startswith("iVBOR") == pictured
