"""The DAG file that a seed stands for."""

from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from random import Random

from reliability.oracle import files
from reliability.oracle.plans import Plan
from reliability.oracle.races import Forecast, Race

KIT = Path(__file__).with_name("kit.py")


@dataclass
class Case:
    name: str  # of its DAG and its file. It has a digest of the code, so a kept answer is never that of other code.
    source: str
    forecast: Forecast


def case(dialect: int, seed: int) -> Case:
    """The seed's first plan that has no race."""
    for attempt in count():
        plan = Plan(dialect, Random(f"{dialect} {seed} {attempt}"))
        with suppress(Race):
            forecast = Forecast(plan)
            break
    digest = sha256(files.source(plan, "").encode() + KIT.read_bytes()).hexdigest()
    name = f"v{dialect}_{seed}_{digest[:8]}"
    return Case(name, files.source(plan, name), forecast)
