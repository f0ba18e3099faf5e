"""Hypothesis settings, and inputs that come close to being valid."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("TEST_EXAMPLES", 0))

fuzz = settings(
    max_examples=EXAMPLES or 60,
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def made_of(*words, size=12):
    return st.lists(st.sampled_from(words), min_size=1, max_size=size).map("".join)


@st.composite
def damaged(draw, whole):
    """With a few bytes put in, taken out or changed."""
    data = bytearray(whole)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 2))] = draw(st.binary(max_size=2))
    return bytes(data)
