"""Time and memory on 10 million subscription rows, beside those of another checkout."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

ROW_COUNT, FIRST_MONTH, MONTH_COUNT, AS_OF = 10_000_000, np.datetime64("2023-01"), 36, "2025-12-31"
SHAPES = ("monthly invoices", "invoices with a plan", "overlapping passes", "a spell each")


def build_columns(shape):
    """Return the columns of one shape of table, with its rows in random order."""
    rng = np.random.default_rng(0)
    if shape == "a spell each":
        customer, month = np.arange(ROW_COUNT), rng.integers(MONTH_COUNT, size=ROW_COUNT)
        length = rng.geometric(0.1, ROW_COUNT)
    else:
        joined = rng.integers(MONTH_COUNT, size=ROW_COUNT // 6)
        counts = np.minimum(rng.geometric(0.07, len(joined)), MONTH_COUNT - joined)
        customer = np.repeat(np.arange(len(joined)), counts)[:ROW_COUNT]
        tenure = np.arange(ROW_COUNT) - (counts.cumsum() - counts)[customer]
        month, length = joined[customer] + tenure, 1
    start = (FIRST_MONTH + month).astype("M8[D]") + customer % 28
    end = (FIRST_MONTH + month + length).astype("M8[D]") + customer % 28
    plan = customer % 3 if shape == "a spell each" else (customer + (tenure > customer % 60)) % 3
    mrr = np.array([20.0, 50.0, 120.0])[plan]
    if shape == "overlapping passes":
        start -= rng.integers(20, size=ROW_COUNT)
        end, mrr = start + 30, rng.lognormal(3, 1, ROW_COUNT)
    end[(end > np.datetime64(AS_OF)) & (shape == "a spell each")] = np.datetime64("NaT")
    columns = {"customer": customer, "start": start, "end": end, "mrr": mrr}
    if shape == "invoices with a plan":
        columns["plan"] = plan
    order = rng.permutation(ROW_COUNT)
    return {name: column[order] for name, column in columns.items()}


def read_memory_status(field):
    """Return a field of Linux's /proc/self/status, in MB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def measure_steps(path):
    """Print each step's seconds, and the peak memory so far beyond the input, as JSON."""
    import valuekm as vk

    columns = dict(np.load(path))
    by = "plan" if "plan" in columns else None
    options = {"customer": "customer", "start": "start", "end": "end", "value": "mrr", "keep": by}
    analyses = {"curve": vk.revenue_retention, "bridge": vk.bridge, "forecast": vk.forecast}
    results, input_memory, began = {}, read_memory_status("VmRSS"), time.perf_counter()
    panel = vk.Panel.from_subscriptions(columns, **options, as_of=AS_OF)
    read_seconds = time.perf_counter() - began
    for name, analysis in analyses.items():
        began = time.perf_counter()
        analysis(panel, by=by)
        seconds = read_seconds + time.perf_counter() - began
        results[name] = seconds, read_memory_status("VmHWM") - input_memory
    print(json.dumps(results))


def compare_speed(other_checkout, run_count):
    """Return each checkout's best time from the table to each result, each run in a new process."""
    checkouts = {"Other": other_checkout.resolve(), "This": Path(__file__).parents[2]}
    rows = []
    with TemporaryDirectory() as directory:
        for shape in SHAPES:
            np.savez(path := Path(directory) / "table.npz", **build_columns(shape))
            runs = {name: [] for name in checkouts}
            for name in [*checkouts] * run_count:
                environment = os.environ | {"PYTHONPATH": str(checkouts[name])}
                command = [sys.executable, "-P", __file__, path]
                runs[name].append(json.loads(subprocess.check_output(command, env=environment)))
            for step in runs["This"][0]:
                row = {"Table": shape, "Result": step}
                for name, results in runs.items():
                    seconds, memory = np.min([result[step] for result in results], axis=0)
                    row[name] = f"{seconds:.1f} s, {memory:,.0f} MB"
                rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    measure_steps(sys.argv[1])
