"""Time cuferry beside its peers, verify every result, and print the medians as Markdown."""

import argparse
import gc
import importlib
import json
import os
import subprocess
import sys
from dataclasses import asdict

from benchmarks.figures import ROOT, Figure, Skipped, describe_machine
from benchmarks.tables import markdown

DEFAULT = ["upload", "objects", "hand_written", "download", "small", "copies", "launch"]
DEFAULT += ["graph", "arrow", "tree", "classes"]
SLOW = ["shapes", "startup", "imports", "host_memory", "threads", "libraries", "cold"]
SLOW += ["scaling", "cpu_upload", "cpu_kernels", "cpp", "cpp_host"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON in place of Markdown")
    parser.add_argument(
        "--rows", type=positive, default=1_000_000, help="the largest size; default: %(default)s"
    )
    parser.add_argument("--threads", type=positive, help="threads that copy; default: all cores")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*DEFAULT, *SLOW, "all"],
        default=DEFAULT,
        metavar="FAMILY",
        help=f"default: {' '.join(DEFAULT)}; slower: {' '.join(SLOW)}; or all",
    )
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text}")
    return int(text)


def work(family: str, rows: int) -> None:
    """Print each figure as soon as it is known, so that a later failure cannot lose it."""
    gc.disable()  # while inputs are built; `median_time` turns it on
    try:
        for figure in importlib.import_module(f"benchmarks.{family}").run(rows):
            print(json.dumps({"figure": asdict(figure)}), flush=True)
    except Skipped as reason:
        print(json.dumps({"skipped": str(reason)}))


def run_family(family: str, rows: int) -> tuple[list[Figure], str]:
    """Run one family in a process of its own: a fault or a full memory pool stays there."""
    command = [sys.executable, "-m", "benchmarks", "--worker", family, "--rows", str(rows)]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    records = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"')]
    figures = [Figure(**record["figure"]) for record in records if "figure" in record]
    if done.returncode:
        return figures, f"failed with status {done.returncode}"
    return figures, next((f"skipped: {r['skipped']}" for r in records if "skipped" in r), "ok")


def main() -> int:
    options = parse_options()
    if options.worker:
        work(options.worker, options.rows)
        return 0
    if options.threads:
        os.environ["CUFERRY_THREADS"] = str(options.threads)

    table = sys.stderr if options.json else sys.stdout
    machine = {**describe_machine(), "rows": options.rows}
    print("\n".join(f"- {name}: {value}" for name, value in machine.items()), file=table)
    families = {}
    for family in DEFAULT + SLOW if "all" in options.only else options.only:
        figures, status = run_family(family, options.rows)
        heading = family if status == "ok" else f"{family} ({status})"
        print(f"\n## {heading}\n\n{markdown(figures)}", file=table, flush=True)
        families[family] = {"status": status, "figures": [figure.record() for figure in figures]}
    if options.json:
        print(json.dumps({"machine": machine, "families": families}, indent=2))
    return any(family["status"].startswith("failed") for family in families.values())


if __name__ == "__main__":
    sys.exit(main())
