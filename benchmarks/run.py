"""Times every interface beside its peer: `./run --peers python benchmarks/run.py [GROUP ...]`."""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

from tabulate import tabulate

# One thread for us and for the peers alike, set before any library reads it.
os.environ |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))  # for the direct formulas and the seeded samples


def main() -> None:
    from driftvol.files import write_text

    # A group is a function benchmark_<group> of any module here.
    groups = {
        name.removeprefix("benchmark_"): function
        for path in sorted(Path(__file__).parent.glob("*.py"))
        for name, function in vars(import_module(path.stem)).items()
        if name.startswith("benchmark_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(groups)}; default: all")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "results/benchmarks", help="the tables' directory"
    )
    arguments = parser.parse_args()
    names = arguments.groups or list(groups)
    if unknown := set(names) - set(groups):
        parser.error(f"no such group: {', '.join(unknown)}")
    for name in names:
        table = tabulate(list(groups[name]()), "keys", "github", disable_numparse=True) + "\n"
        write_text(arguments.out / f"{name}.md", table)
        print(f"## {name}\n\n{table}", flush=True)


if __name__ == "__main__":
    main()
