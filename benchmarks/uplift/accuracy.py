"""Squared error of predicted uplift against grf's, on the same simulated trials.

    python -m benchmarks.uplift.accuracy [MODEL]

MODEL is one of uplift's own. grf's errors are read from peers.json, which
`python -m benchmarks.uplift.peers` writes.
"""

import json
import sys
from statistics import geometric_mean

import numpy as np

from benchmarks.uplift import designs, peers
from benchmarks.uplift.fitting import fit


def squared_error(design: str, seed: int, model: str = "auto") -> float:
    train, test = designs.train_and_test(design, seed)
    return peers.squared_error(fit(train, model=model).predict(test, check=False).to_numpy(), test)


def main(model: str = "auto") -> None:
    kept = json.loads(peers.KEPT.read_text())
    print(f"| Set | Design | grf | `{model}` | Ratio |\n|---|---|---:|---:|---:|")
    for name, members in designs.SETS.items():
        ratios = []
        for design in members:
            ours = np.mean([squared_error(design, seed, model) for seed in peers.SEEDS])
            theirs = kept[design]["grf"]["squared_error"]
            ratios.append(ours / theirs)
            print(f"| {name} | {design} | {theirs:.3g} | {ours:.3g} | {ratios[-1]:.2f} |")
        print(f"| **{name}** | **geometric mean** | | | **{geometric_mean(ratios):.2f}** |")


if __name__ == "__main__":
    main(*sys.argv[1:])
