"""Run the benchmarks in turn, and print the tables for docs/benchmarks.md.

python -m benchmarks DATA_DIR [NAME ...] [--sample N]
"""

import argparse
import importlib
from pathlib import Path

from benchmarks import interfaces
from benchmarks.table import HEADER

BENCHMARK_NAMES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if "\ndef run_benchmark(" in path.read_text("utf-8")
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the public data sets that docs/benchmarks.md lists")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of: interfaces, {', '.join(BENCHMARK_NAMES)}"
    )
    parser.add_argument("--sample", type=int, help="rows or runs, as each benchmark's docstring says")
    args = parser.parse_args()
    names = args.names or [*BENCHMARK_NAMES, "interfaces"]
    if unknown_names := set(names) - {*BENCHMARK_NAMES, "interfaces"}:
        parser.error(f"There is no benchmark {unknown_names.pop()!r}. See --help for their names.")
    print(HEADER)
    sample_args = [args.sample] if args.sample else []
    for name in names:
        if name in BENCHMARK_NAMES:
            module = importlib.import_module(f"benchmarks.{name}")
            for row in module.run_benchmark(args.data_dir, *sample_args):
                print(row, flush=True)
    if "interfaces" in names:
        print()
        for line in interfaces.iter_table_lines(args.data_dir):
            print(line, flush=True)
