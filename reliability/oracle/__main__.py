"""Run random DAGs on real Airflow and on Tradewind, and compare every state, try number and XCom.

TEST_AIRFLOW_2 and TEST_AIRFLOW_3 name Airflow's environments, or `python -m tests.services.airflow` installs them.
"""

import sys
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import pytest

from reliability.oracle.cases import case
from reliability.oracle.listed import judge
from reliability.oracle.sides import on_airflow, on_tradewind


def compare(dialect: int, seeds: range, folder: Path) -> list[str]:
    """Prints how it went, and returns the differences that docs/airflow.md does not list."""
    cases = [case(dialect, seed) for seed in seeds]
    theirs, ours = on_airflow(cases, dialect, folder), on_tradewind(cases)
    tally: Counter[str] = Counter()
    problems = []
    for each in cases:
        airflow, tradewind = theirs[each.name], ours[each.name]
        verdict = judge(each, airflow, tradewind)
        problems += [
            f"{folder / each.name}.py, {key}: Airflow {airflow.get(key, 'has none')}; "
            f"Tradewind {tradewind.get(key, 'has none')}"
            for key in verdict.unexplained
        ]
        tally.update(["UNEXPLAINED"] if verdict.unexplained else [verdict.summary])
    sizes = Counter(key.count(" ") for each in cases for key in theirs[each.name])
    print(f"Airflow {dialect}: {len(cases)} DAGs, {sizes[1]} task instances, {sizes[2]} XComs.")
    print(*(f"{count:5} {summary}" for summary, count in tally.most_common()), *problems, sep="\n", flush=True)
    return problems


def main() -> None:
    parser = ArgumentParser(prog="python -m reliability.oracle", description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the DAG files and Airflow's answers, for the next time")
    parser.add_argument("--dialect", type=int, choices=(2, 3), help="default: both")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--count", type=int, default=250, help="DAGs in each dialect (default: 250)")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    seeds, dialects = (
        range(options.first, options.first + options.count),
        [options.dialect] if options.dialect else [2, 3],
    )
    try:
        problems = [problem for dialect in dialects for problem in compare(dialect, seeds, options.folder)]
    except pytest.skip.Exception as lack:
        sys.exit(str(lack))
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
