"""How soon the explorer answers on a simulated log of a million rows, and what a magic adds.

Run it from the repository's root, with Chromium on PATH: python -m benchmarks.explorer

Controls are moved in a real JupyterLab, at the pace of someone who looks at each chart. "Kernel" is
the whole of the control's callback. "Repaint" runs from the key or the choice to the frame after
the new chart is on the page. The explorer keeps only its last result, so no change is a repeat.
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from playwright.sync_api import sync_playwright
from traitlets.config import Config

import valuekm as vk
from tests.notebook import lab

ROWS, CUSTOMERS, DAYS = 1_000_000, 100_000, 1096
CURVES = ["Revenue retention", "Customer value", "Value Kaplan-Meier"]
#: Each change's control, its targets for the kernel and the repaint, and its keys or choices.
CHANGES = {
    "Inactivity rule": ("after_slider", 100, 200, ["ArrowRight"] * 6),
    "Curve": ("curve", 100, 200, CURVES * 2),
    "Period": ("period", 500, 500, ["week", "quarter", "month"] * 2),
    "Grouping": ("by", 500, 500, ["country", "cohort", "channel", "(none)", "country", "channel"]),
    "Horizon, 3 groups": ("horizon_slider", 100, 200, ["ArrowLeft"] * 6),
    "Curve, 3 groups compared": ("curve", 100, 200, CURVES * 2),
    "Inactivity rule, 3 groups compared": ("after_slider", 100, 200, ["ArrowRight"] * 6),
}
NOTEBOOK = """import json, time
import pandas as pd
import valuekm as vk
from valuekm.notebook.explorer import Explorer

def timed(method):
    def run(self, *arguments):
        start = time.perf_counter()
        method(self, *arguments)
        spent = time.perf_counter() - start
        with open("kernel.jsonl", "a") as file:
            print(json.dumps([1000 * spent, self._screen.problem]), file=file)
    return run

# After a slow fit the callback returns at once, and the fit comes when the changes pause.
Explorer._changed, Explorer._refresh = timed(Explorer._changed), timed(Explorer._refresh)
orders = pd.read_parquet("orders.parquet")
vk.explore(orders, after=2)"""
STOPWATCH = """() => {
    window.repaints = [];
    let start;
    for (const kind of ["keydown", "change"]) {
        document.addEventListener(kind, (event) => (start = event.timeStamp), true);
    }
    const stop = () => repaints.push(performance.now() - start);
    new MutationObserver(() => requestAnimationFrame(() => setTimeout(stop)))
        .observe(document.querySelector(".vk-chart"), { childList: true });
}"""


def simulated_log() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    first = rng.integers(DAYS, size=CUSTOMERS)
    who = np.r_[np.arange(CUSTOMERS), rng.integers(CUSTOMERS, size=ROWS - CUSTOMERS)]
    later = rng.beta(1, 2, ROWS) * (np.arange(ROWS) >= CUSTOMERS)
    day = first[who] + (later * (DAYS - first[who])).astype(int)
    log = {
        "customer": who,
        "date": np.datetime64("2022-01-01") + day,
        "amount": rng.lognormal(3.5, 0.8, ROWS).round(2),
        "country": rng.choice([f"country {i}" for i in range(20)], CUSTOMERS)[who],
        "channel": rng.choice(["ads", "mail", "search"], CUSTOMERS)[who],
    }
    return pd.DataFrame(log).sort_values("date", ignore_index=True)


def time_controls(orders: pd.DataFrame, folder: Path) -> dict[str, list[tuple[float, float]]]:
    """For each kind of change, the milliseconds of each one in the kernel and to the repaint."""
    orders.to_parquet(folder / "orders.parquet")
    lab.write_notebook(folder / "explorer.ipynb", NOTEBOOK)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with lab.serve(folder) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1300, "height": 1400})
        page.goto(address("lab/tree/explorer.ipynb"))
        lab.run_all(page)
        page.locator(lab.CHART).wait_for()
        page.evaluate(STOPWATCH)

        def change(name: str, move: str) -> tuple[float, float]:
            page.wait_for_timeout(2000)
            count = page.evaluate("repaints.length")
            if move.startswith("Arrow"):
                lab.control(page, name).press(move)
            else:
                lab.choose(page, name, move)
            page.wait_for_function("count => repaints.length > count", arg=count, polling=250)
            kernel, problem = json.loads((folder / "kernel.jsonl").read_text().splitlines()[-1])
            assert not problem, problem
            return kernel, page.evaluate("repaints.at(-1)")

        times = {}
        for label, (name, _, _, moves) in CHANGES.items():
            if name == "horizon_slider":
                change("control", "ads")
            times[label] = [change(name, move) for move in moves]
        return times


def magic_overheads(orders: pd.DataFrame) -> dict[str, float]:
    """The median of a magic's time less its functions', in milliseconds, over pairs of runs."""
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_line_magic("load_ext", "valuekm")
    spells = pd.DataFrame({"days": orders["date"].dt.day_of_year, "died": orders["amount"] > 30})
    shell.user_ns.update(orders=orders, spells=spells)
    columns = {"customer": "customer", "date": "date", "value": "amount"}
    pairs = {
        "km spells --time days --event died": lambda: vk.kaplan_meier(
            spells, time="days", event="died"
        ),
        "vkm orders --customer customer --date date --value amount": lambda: vk.value_kaplan_meier(
            vk.Panel.from_transactions(orders, **columns)
        ),
    }

    def spent(function: Callable[..., object], *arguments: str) -> float:
        start = time.perf_counter()
        function(*arguments)
        return 1000 * (time.perf_counter() - start)

    return {
        line.split()[0]: median(
            spent(shell.run_line_magic, *line.split(" ", 1)) - spent(function) for _ in range(41)
        )
        for line, function in pairs.items()
    }


def main() -> int:
    orders = simulated_log()
    with tempfile.TemporaryDirectory() as folder:
        times = time_controls(orders, Path(folder))
    print("| Change | Where | First, ms | Median, ms | Slowest, ms | Target, ms | Met |")
    print("|---|---|--:|--:|--:|--:|---|")
    rows = []
    for label, (_, *targets, _) in CHANGES.items():
        columns = zip(*times[label], strict=True)
        for place, spent, target in zip(("kernel", "repaint"), columns, targets, strict=True):
            figures = f"{spent[0]:.0f} | {median(spent):.0f} | {max(spent):.0f}"
            rows.append((f"{label} | {place} | {figures} | {target}", max(spent) <= target))
    for name, added in magic_overheads(orders).items():
        rows.append((f"`%{name}` | over its functions | | {added:.1f} | | 10", added <= 10))
    for row, met in rows:
        print(f"| {row} | {'yes' if met else 'no'} |")
    return int(not all(met for _, met in rows))


if __name__ == "__main__":
    sys.exit(main())
