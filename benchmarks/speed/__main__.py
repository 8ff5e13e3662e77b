"""Time every feature beside its fastest peer, and print the table of docs/speed.md.

    pip install -e ".[benchmark]"
    python -m benchmarks.speed [WORD ...]      only the cases whose name or module has such a word

It needs Linux, 16 GB of memory, Rscript with survival and cmprsk, and a quiet machine. It takes
about a quarter of an hour.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.speed import commands, competing, cox, experiments, harness, survival, value

if __name__ == "__main__":
    print("| Work | valuekm | Fastest peer | Its time | Faster by | Target |")
    print("|---|---:|---|---:|---:|---:|")
    for module in (survival, competing, cox, value, experiments, commands):
        for case in module.CASES:
            label = f"{module.__name__} {case.name}"
            if not sys.argv[1:] or any(word in label for word in sys.argv[1:]):
                with tempfile.TemporaryDirectory() as folder:
                    print(harness.run(case, Path(folder)), flush=True)
