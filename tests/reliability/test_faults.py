"""Short forms of the soak and of the real faults. `make test-faults` makes every fault, on both databases."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from reliability.rig import Rig
from reliability.soak import growth, soak

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="needs Linux"), pytest.mark.xdist_group("soak")]


def test_a_task_that_misbehaves_harms_no_other():
    faults = ["task_crashes", "task_floods", "task_sends_garbage", "memory_eaten"]
    command = [sys.executable, "-m", "reliability.faults", "--only", *faults]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"faults: 4, .* cut_off: 0", done.stdout)


def test_without_a_mount_namespace_the_command_says_what_to_leave_out(tmp_path):
    command = [sys.executable, "-m", "reliability.faults"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env={"PATH": str(tmp_path)}, capture_output=True)
    assert (done.returncode, b"Add --no-full-disk" in done.stderr) == (1, True)


@pytest.fixture(scope="module")
def soaked(tmp_path_factory):
    """A finished site, and its ledger's text."""
    folder = tmp_path_factory.mktemp("soak")
    with Rig(folder, folder / "home", None, width=20, pause=0) as rig:
        soak(rig, 100)  # too short to say anything of growth
        yield rig, rig.ledger.read_text()


def test_the_store_agrees_with_the_ledger(soaked):
    rig, text = soaked
    rig.ledger.write_text(text)
    counts, problems = rig.audit()
    assert problems == [] and counts["tasks"] >= 100 and counts["cut_off"] == 0


@pytest.mark.parametrize(
    ("pattern", "replacement", "complaint"),
    [
        (r"begin load \S+ bash .*\n", r"\g<0>\g<0>", "repeated a try"),
        (r"begin (load \S+ bash .*\n)", r"overlap \1\g<0>", "two processes at once"),
        (r"end load \S+ bash .*\n", "", "succeeded in try 1, but"),
        (r"(end load \S+ bash .*\n)((?s:.*))", r"\2\1", "out of order"),
        (r"\Z", "begin load unknown bash -1 1\n", "not in the store"),
    ],
)
def test_the_audit_finds_a_ledger_that_disagrees(soaked, pattern, replacement, complaint):
    rig, text = soaked
    rig.ledger.write_text(re.sub(pattern, replacement, text, count=1))
    (problem,) = rig.audit()[1]
    assert complaint in problem


def test_a_steady_leak_is_growth_and_warming_up_is_not():
    leaking, warming = [70 + 0.1 * step for step in range(100)], [min(70 + step, 85) for step in range(100)]
    (problem,) = growth({("scheduler", "MB"): leaking, ("server", "MB"): warming})
    assert "scheduler grew" in problem
