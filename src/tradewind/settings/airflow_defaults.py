"""The keys of Airflow 2.11 and 3.4 and their default values, the older first where they differ."""

import json
import re
from functools import cache
from pathlib import Path

from tradewind.settings.keys import Name

_RANDOM = "{RANDOM}"


@cache
def airflow_defaults() -> dict[Name, list[str]]:
    table = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    return {(section, key): defaults for section, keys in table.items() for key, defaults in keys.items()}


def airflow_default(name: Name, *, latest: bool) -> str | None:
    defaults = airflow_defaults().get(name, [_RANDOM])
    return None if _RANDOM in defaults else defaults[-1 if latest else 0]


def is_generated(name: Name, value: str) -> bool:
    """Whether Airflow could have written this value, in any home, without a person asking for it."""
    return any(re.fullmatch(_pattern(default), _squeeze(value)) for default in airflow_defaults().get(name, ()))


def _pattern(default: str) -> str:
    fixed_parts = re.split(r"\{AIRFLOW_HOME\}|\{RANDOM\}", default)
    return ".*".join(re.escape(_squeeze(part)) for part in fixed_parts)


def _squeeze(text: str) -> str:
    return "".join(text.lower().split()).removesuffix(".0")
