"""Measure subscription analyses against a simulated business and a real contract log.

    python -m benchmarks.subscriptions exports [--runs 5]
    python -m benchmarks.subscriptions forecast [--runs 100] [--export invoices] [--scenario pauses]
    python -m benchmarks.subscriptions policies us_life_policies.csv.gz
    python -m benchmarks.subscriptions speed OTHER_CHECKOUT [--runs 3]

To measure another release's accuracy, run this in its checkout with this repository on PYTHONPATH.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.subscriptions.accuracy import backtest_policies, measure_scenario
from benchmarks.subscriptions.agreement import compare_exports
from benchmarks.subscriptions.exports import EXPORTS
from benchmarks.subscriptions.scenarios import SCENARIOS
from benchmarks.subscriptions.speed import compare_speed


def format_markdown(table):
    alignment = ["---", *["---:"] * (table.shape[1] - 1)]
    lines = [table.columns, alignment, *table.fillna("").to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    exports, forecast, policies = map(commands.add_parser, ("exports", "forecast", "policies"))
    for command, run_count in ((exports, 5), (forecast, 100)):
        command.add_argument("--runs", type=int, default=run_count)
        command.add_argument("--customers", type=int, default=4000)
    forecast.add_argument("--export", choices=EXPORTS, default="trial rows")
    forecast.add_argument("--scenario", choices=SCENARIOS, action="append")
    policies.add_argument("path", type=Path)
    speed = commands.add_parser("speed")
    speed.add_argument("checkout", type=Path)
    speed.add_argument("--runs", type=int, default=3)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    if arguments.command == "exports":
        table = compare_exports(arguments.customers, arguments.runs)
    elif arguments.command == "forecast":
        table = pd.DataFrame(
            measure_scenario(name, arguments.export, arguments.customers, arguments.runs)
            for name in arguments.scenario or SCENARIOS
        )
    elif arguments.command == "speed":
        table = compare_speed(arguments.checkout, arguments.runs)
    else:
        table = backtest_policies(arguments.path)
    print(format_markdown(table))


if __name__ == "__main__":
    main()
