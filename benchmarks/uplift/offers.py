"""Three offers and a control: regret beside the peers', and how often "target" is false.

    python -m benchmarks.uplift.offers
    python -m benchmarks.uplift.offers false [REPLICATES]

The peers' regrets are read from peers.json, which `python -m benchmarks.uplift.peers` writes.
"""

import json
import sys
from statistics import geometric_mean

import numpy as np
from scipy.stats import binomtest

from benchmarks.uplift import designs, peers
from benchmarks.uplift.fitting import fit
from benchmarks.uplift.worlds import (
    Plain,
    Random,
    frame,
    logistic,
    measured,
    normal,
    spent,
    yes_or_no,
)


def regret(design: str, seed: int) -> float:
    train, test = designs.train_and_test(design, seed)
    return peers.regret(fit(train).recommend(test, check=False).to_numpy(int), test)


def regrets() -> None:
    kept, ratios = json.loads(peers.KEPT.read_text()), []
    print(
        "| Design | Trials | grf | EconML | `auto` | Ratio to the better |\n|---"
        + "|---:" * 5
        + "|"
    )
    for design in filter(kept.__contains__, designs.OFFERS):
        grf, econml = (kept[design][peer]["regret"] for peer in ("grf", "econml"))
        trials = kept[design]["grf"]["trials"]
        ours = np.mean([regret(design, seed) for seed in range(trials)])
        ratios.append(ours / min(grf, econml))
        print(f"| {design} | {trials} | {grf:.3g} | {econml:.3g} | {ours:.3g} | {ratios[-1]:.2f} |")
    print(f"| **geometric mean** | | | | | **{geometric_mean(ratios):.2f}** |")


def one_arm_is_best(rng: Random, n: int) -> dict[str, tuple[Plain, dict[int, float]]]:
    """Trials and their costs, in which no policy beats giving everyone the same arm."""
    x = normal(rng, n, 3)
    base, step, rare = x[:, 0], 0.6 * (x[:, 1] > 0), 0.08 * logistic(x[:, 0])
    rates, money = [rare + 0.02 * arm for arm in range(4)], 10 * np.exp(0.6 * base)
    return {
        "no effect, skewed money, unequal arms": (
            Plain(frame(x), [money] * 4, spent, (0.15, 0.45, 0.25, 0.15)),
            {},
        ),
        "a rare yes, and each offer gains just its cost": (
            Plain(frame(x), rates, yes_or_no),
            {arm: 0.02 * arm for arm in (1, 2, 3)},
        ),
        "one offer helps half, and ties with the rest elsewhere": (
            Plain(frame(x), [base, base + step, base, base - step], measured),
            {},
        ),
    }


def false_targets(replicates: int = 200, n: int = 1000) -> None:
    """The counts so far are printed after every ten replicates."""
    counts: dict[str, int] = {}
    for done in range(1, replicates + 1):
        rng = Random(done)
        for name, (world, cost) in one_arm_is_best(rng, n).items():
            found = fit(world.run(rng), seed=done, cost=cost or 0)
            counts[name] = counts.get(name, 0) + (found.decision == "target")
        if done % 10 == 0 or done == replicates:
            print('\n| Design | False "target" | Exact 95% interval |\n|---|---:|---|')
            rows = [(name, count, done) for name, count in counts.items()]
            for name, count, among in [*rows, ("all", sum(counts.values()), done * len(counts))]:
                low, high = binomtest(count, among).proportion_ci()
                print(f"| {name} | {count} of {among} | {low:.1%} to {high:.1%} |", flush=True)


if __name__ == "__main__":
    false_targets(*map(int, sys.argv[2:])) if sys.argv[1:2] == ["false"] else regrets()
