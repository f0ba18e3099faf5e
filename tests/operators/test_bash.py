import json
import os
import threading

import pytest

from tradewind import task
from tradewind.operators.bash import BashOperator, BashSensor
from tradewind.sdk.exceptions import AirflowException

pytestmark = pytest.mark.usefixtures("dag")


def bash(command, **options):
    return BashOperator(task_id="shell", bash_command=command, **options)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo one; echo two", "two"),
        ("echo one; echo", ""),
        ("echo out; echo err >&2", "err"),
        (r"printf '  padded \t '", "  padded"),
        (r"printf '\306'", r"\xc6"),
        ("ls -A | wc -l | tr -d ' '", "0"),
        ("echo {{ ds }}", "2024-03-05"),
        pytest.param(f": {'x' * 200_000}; echo long", "long", id="longer than one argument may be"),
    ],
)
def test_the_last_line_of_output_is_returned(result, command, expected):
    assert result(bash(command)) == expected


def test_the_output_can_be_processed(result):
    assert result(bash("""echo '{"n": 4}'""", output_processor=json.loads)) == {"n": 4}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "outer/unset/shell"),
        ({"env": {}}, "unset/unset/shell"),
        ({"env": {"MINE": "{{ ds }}"}}, "unset/2024-03-05/shell"),
        ({"env": {"MINE": "x"}, "append_env": True}, "outer/x/shell"),
    ],
)
def test_env_replaces_or_extends_the_environment(result, monkeypatch, options, expected):
    monkeypatch.setenv("INHERITED", "outer")
    assert result(bash('echo "${INHERITED:-unset}/${MINE:-unset}/$AIRFLOW_CTX_TASK_ID"', **options)) == expected


@pytest.mark.parametrize(
    ("code", "options", "state"),
    [
        (99, {}, "skipped"),
        (1, {}, "failed"),
        (99, {"skip_on_exit_code": 3}, "failed"),
        (99, {"skip_on_exit_code": None}, "failed"),
        (4, {"skip_on_exit_code": [3, 4]}, "skipped"),
        (3, {"skip_exit_code": 3}, "skipped"),
    ],
)
def test_the_exit_code_decides_the_state(attempt, code, options, state):
    assert attempt(bash(f"exit {code}", **options)).state == state


@pytest.mark.parametrize(("options", "cause"), [({"cwd": "/no/such"}, "not a folder"), ({"env": {"N": 1}}, "env['N']")])
def test_a_bad_argument_is_named(attempt, options, cause):
    assert cause in attempt(bash("true", **options)).error


def test_on_kill_stops_the_command_and_its_children(tmp_path):
    os.mkfifo(started := tmp_path / "started")
    operator = bash(f"sleep 1000 & echo > {started}; wait")

    def stop():
        started.read_text()
        while operator.subprocess_hook.sub_process is None:
            os.sched_yield()
        operator.on_kill()

    threading.Thread(target=stop, daemon=True).start()
    with pytest.raises(AirflowException, match="killed by signal 15"):
        operator.execute({})  # returns only when `sleep`, which holds the pipe, is gone too


def test_a_decorated_function_gives_the_command_as_a_template(result):
    assert result(task.bash(lambda word: f"echo {word} {{{{ ds }}}}", task_id="t")("on")) == "on 2024-03-05"


def test_a_decorated_function_must_give_a_command(attempt):
    assert "has to return the command" in attempt(task.bash(lambda: "", task_id="t")()).error


@pytest.mark.parametrize(("code", "state"), [(0, "success"), (3, "up_for_reschedule"), (4, "failed")])
def test_the_sensor_retries_only_its_retry_exit_code(attempt, code, state):
    sensor = BashSensor(task_id="s", bash_command=f"exit {code}", retry_exit_code=3, mode="reschedule")
    assert attempt(sensor).state == state
