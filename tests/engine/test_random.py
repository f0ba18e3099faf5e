"""The short form of `python -m reliability.simulation`, which checks its invariants after each step."""

from collections import Counter

import pytest

from reliability.simulation.generate import LONG, SHORT
from reliability.simulation.history import play
from reliability.simulation.planted import FAULTS, catch, planted
from reliability.simulation.stage import Stage


@pytest.fixture
def stage():
    with Stage() as stage:
        yield stage


@pytest.mark.parametrize(
    ("size", "seeds"),
    [(SHORT, range(150)), (SHORT, range(150, 300)), (LONG, range(10, 20))],
    ids=["short", "more", "long"],
)
def test_whatever_happens_the_invariants_hold_and_every_run_ends(stage, size, seeds):
    seen = Counter()
    for seed in seeds:
        print("Seed", seed)
        play(stage, seed, size, seen)
    expected = ["run scheduled", "run asset_triggered", "task up_for_reschedule", "task deferred", "task queued"]
    expected += ["fault crash after a commit", "fault doubled report", "fault lost ticket", "action edit"]
    assert [name for name in expected if not seen[name]] == []


def test_a_seed_gives_the_same_history_each_time(stage):
    first, second = [], []
    play(stage, 1, LONG, Counter(), lambda *parts: first.append(repr(parts)))
    play(stage, 1, LONG, Counter(), lambda *parts: second.append(repr(parts)))
    assert len(first) > LONG.rounds
    assert first == second


@pytest.mark.parametrize(
    ("name", "invariant"),
    [
        ("a limit admits one too many", "limits"),
        ("a dead supervisor's tasks start again as the same try", "once"),
        ("all_success does not wait", "rules"),
        ("catching up skips an interval", "intervals"),
        ("a reason blames a limit that has room", "reasons"),
        ("a schedule's progress is not stored", "rebuild"),
        ("the scheduler sets no alarm", "ends"),
    ],
)
def test_a_planted_fault_breaks_its_invariant(stage, name, invariant):
    _, broken = catch(stage, FAULTS[name], range(300))
    assert broken.startswith(invariant)


def test_every_fault_can_still_be_planted():
    for fault in FAULTS.values():
        with planted(fault):
            pass
