"""Run the same DAG files through Tradewind and its peers, and compare them."""

import json
import os
import platform
import shutil
import signal
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.scenarios import DELAY, RATE, SCENARIOS, Figures, Scenario
from benchmarks.systems import SYSTEMS
from benchmarks.systems.base import BenchmarkError

DAGS = Path(__file__).parent / "dags"
OURS = "tradewind"
LIKE_FOR_LIKE = {"airflow-celery": "tradewind-celery"}
TIME = "ms per task"

Results = dict[str, dict[str, Figures]]  # by scenario, then by system


def parse_options() -> Namespace:
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"by default all: {', '.join(SCENARIOS)}")
    parser.add_argument("--only", action="append", choices=SYSTEMS, help="measure this system; may be repeated")
    parser.add_argument("--runs", type=int, default=5, help="timed runs after the warm-up (default: 5)")
    parser.add_argument("--size", type=int, help="this many tasks instead of each scenario's own number")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures to this file")
    parser.add_argument("--keep", action="store_true", help="keep each site's folder, with its logs and stamps")
    for system in SYSTEMS.values():
        system.add_options(parser)
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]!r}. Choose from {', '.join(SCENARIOS)}")
    if options.runs < 1 or (options.size is not None and options.size < 2):
        parser.error("--runs has to be at least 1, and --size at least 2")
    return options


def measure(scenario: Scenario, name: str, options: Namespace, at_the_end: ExitStack) -> tuple[str, Figures]:
    """The system's version and its figures, from a new site that holds this scenario's files alone."""
    folder = Path(tempfile.mkdtemp(prefix=f"bench-{name}-")).resolve()
    (folder / "dags").mkdir()
    for module in (scenario.dag_id, *scenario.modules):
        shutil.copy(DAGS / f"{module}.py", folder / "dags")
    keep = options.keep
    try:
        with ExitStack() as cleanup:
            system = SYSTEMS[name](folder, options, cleanup)
            system.env |= {"BENCHMARK_STAMPS": str(folder / "stamps"), "BENCHMARK_SIZE": str(scenario.size)}
            system.env |= scenario.env
            system.start(scenario.dag_id)
            return system.version(), scenario.measure(system, options.runs)
    except BenchmarkError:
        keep = True
        raise
    finally:
        if keep:
            print(f"  The site and its logs are in {folder}.", flush=True)
        else:  # not now: ext4 is slow to create files for a while after many were deleted
            at_the_end.callback(shutil.rmtree, folder)


def ratios(scenario: Scenario, name: str, results: Results) -> Figures:
    """Only figures from this invocation are compared: a machine's speed drifts."""
    found = results[scenario.name]
    ours = LIKE_FOR_LIKE.get(name, OURS)
    if name != ours and TIME in found.get(ours, {}):
        return {f"x {ours}'s time": found[name][TIME] / found[ours][TIME]}
    if name != OURS and (rates := [label for label in found.get(OURS, {}) if label.endswith(RATE)]):
        return {f"x fewer {label} than {OURS}": found[OURS][label] / found[name][label] for label in rates}
    if name != OURS and (times := [label for label in found.get(OURS, {}) if label.startswith(DELAY)]):
        return {f"x {OURS}'s {label}": found[name][label] / found[OURS][label] for label in times}
    if small := results.get(scenario.small_case or "", {}).get(name):
        return {f"x {scenario.small_case}'s time": found[name][TIME] / small[TIME]}
    return {}


def describe(figures: Figures) -> str:
    def rounded(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    return ", ".join(f"{rounded(value)} {label}" for label, value in figures.items())


def main(at_the_end: ExitStack) -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"{machine}, load {os.getloadavg()[0]:.1f}", flush=True)
    results: Results = {}
    versions: dict[str, str] = {}
    failed = False
    scenarios = [each for each in SCENARIOS.values() if each.name in (options.scenarios or SCENARIOS)]
    for name in (each for each in SYSTEMS if each in (options.only or SYSTEMS)):
        for chosen in (each for each in scenarios if each.peers or name == OURS):
            scenario = replace(chosen, size=options.size or chosen.size)
            print(f"{scenario.name}, {scenario.size:,} {scenario.unit}", flush=True)
            try:
                versions[name], figures = measure(scenario, name, options, at_the_end)
            except BenchmarkError as error:
                print(f"  {error}", file=sys.stderr)
                failed = True
                continue
            results.setdefault(scenario.name, {})[name] = figures
            figures |= ratios(scenario, name, results)
            print(f"  {name} {versions[name]}: {describe(figures)}", flush=True)
    if options.json:
        options.json.write_text(json.dumps({"machine": machine, "versions": versions, "results": results}, indent=2))
    return int(failed)


if __name__ == "__main__":
    try:
        with ExitStack() as stack:
            sys.exit(main(stack))
    except KeyboardInterrupt:
        sys.exit(130)
