import json
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from tradewind import DAG, PokeReturnValue, task
from tradewind.operators.clock import DateTimeSensor, DateTimeSensorAsync, TimeDeltaSensor, TimeSensorAsync, WaitSensor
from tradewind.operators.files import FileSensor
from tradewind.operators.python import PythonSensor
from tradewind.operators.weekday import DayOfWeekSensor
from tradewind.sdk.dag import SdkDAG
from tradewind.sdk.exceptions import AirflowException, AirflowFailException
from tradewind.sdk.sensor import poke_mode_only

pytestmark = pytest.mark.usefixtures("dag")


def sensor(*answers, **options):
    """Gives these answers in turn, raising those that are errors."""
    pending = iter(answers)

    def poke():
        if isinstance(answer := next(pending), Exception):
            raise answer
        return answer

    return PythonSensor(task_id="wait", python_callable=poke, **{"poke_interval": 0, **options})


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def test_a_sensor_pokes_until_it_is_done_and_stores_the_value(result):
    assert result(sensor(False, PokeReturnValue(False, "early"), PokeReturnValue(True, "late"))) == "late"


def test_a_merely_true_answer_is_not_stored(result):
    assert result(task.sensor(lambda: "yes", task_id="t")()) is None


@pytest.mark.parametrize(
    ("error", "option", "state"),
    [
        (ValueError(), "soft_fail", "failed"),
        (ValueError(), "never_fail", "skipped"),
        (ValueError(), "silent_fail", "success"),
        (AirflowFailException(), "soft_fail", "skipped"),
        (AirflowFailException(), "silent_fail", "failed"),
    ],
)
def test_what_an_error_in_a_poke_leads_to(attempt, error, option, state):
    assert attempt(sensor(error, True, **{option: True})).state == state


@pytest.mark.parametrize(("soft", "ending"), [(False, ("failed", True)), (True, ("skipped", False))])
def test_a_rescheduled_sensor_times_out_from_its_first_poke_with_no_retry(attempt, soft, ending):
    outcome = attempt(sensor(False, mode="reschedule", timeout=3600, soft_fail=soft), start_date=ago(hours=2))
    assert (outcome.state, outcome.final) == ending


@pytest.mark.parametrize(
    ("options", "shortest", "longest"),
    [
        ({}, 60, 60),
        ({"exponential_backoff": True}, 1830, 3661),
        ({"exponential_backoff": True, "max_wait": timedelta(minutes=5)}, 300, 300),
        ({"exponential_backoff": True, "timeout": 4000}, 390, 400),
    ],
)
def test_the_pause_before_the_next_poke(attempt, options, shortest, longest):
    before = datetime.now(UTC)
    outcome = attempt(sensor(False, mode="reschedule", poke_interval=60, **options), start_date=ago(hours=1))
    assert before + timedelta(seconds=shortest) <= outcome.wake_at <= ago(seconds=-longest)


@pytest.mark.parametrize("options", [{"mode": "rescheduled"}, {"timeout": -1}, {"poke_interval": "soon"}])
def test_a_bad_argument_is_named(options):
    with pytest.raises(AirflowException, match=f"has {next(iter(options))}="):
        sensor(**options)


def test_a_sensor_can_refuse_to_be_rescheduled():
    @poke_mode_only
    class Stateful(PythonSensor): ...

    with pytest.raises(ValueError, match="keeps state"):
        Stateful(task_id="t", python_callable=bool, mode="reschedule")


@pytest.mark.parametrize(
    ("kind", "options", "state"),
    [
        (DateTimeSensor, {"target_time": "{{ ts }}"}, "success"),
        (DateTimeSensor, {"target_time": datetime(2999, 1, 1)}, "up_for_reschedule"),
        (DateTimeSensor, {"target_time": "teatime"}, "failed"),
        (TimeDeltaSensor, {"delta": timedelta(hours=1)}, "success"),
        (TimeDeltaSensor, {"delta": timedelta(days=365_000)}, "up_for_reschedule"),
        (WaitSensor, {"time_to_wait": "{{ 5 }}"}, "up_for_reschedule"),
        (DayOfWeekSensor, {"week_day": "Tuesday", "use_task_logical_date": True}, "success"),
        (DayOfWeekSensor, {"week_day": "Friday", "use_task_logical_date": True}, "up_for_reschedule"),
    ],
)
def test_waiting_for_a_time(attempt, kind, options, state):
    assert attempt(kind(task_id="wait", mode="reschedule", **options)).state == state


@pytest.mark.parametrize("end_from_trigger", [False, True])
def test_a_deferred_wait_for_a_time_needs_no_trigger_to_run(attempt, resumed, end_from_trigger):
    wait = DateTimeSensorAsync(task_id="wait", target_time="2999-01-01T02:00+02:00", end_from_trigger=end_from_trigger)
    outcome = attempt(wait)
    assert (outcome.wake_at, outcome.deferral.trigger) == (datetime(2999, 1, 1, tzinfo=UTC), None)
    assert resumed(wait, outcome).state == "success"


@pytest.mark.parametrize(("kind", "limited"), [(DAG, False), (SdkDAG, True)])
def test_a_deferred_wait_for_a_delta_has_its_timeout_in_dialect_3(attempt, kind, limited):
    with kind("patient", schedule=None):
        wait = TimeDeltaSensor(task_id="wait", delta=timedelta(days=99_999), deferrable=True, timeout=5)
    assert (attempt(wait).deferral.timeout_at is not None) == limited


def test_a_time_of_day_is_in_the_dags_zone(attempt):
    with DAG("tokyo", start_date=datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), schedule=None):
        wait = TimeSensorAsync(task_id="wait", target_time=time(12))
    assert attempt(wait).wake_at.time() == time(3)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_FS_DEFAULT", json.dumps({"conn_type": "fs", "extra": {"path": str(tmp_path)}}))
    (tmp_path / "empty" / "too").mkdir(parents=True)
    (tmp_path / "in" / "deep").mkdir(parents=True)
    (tmp_path / "in" / "deep" / "2024-03-05.csv").touch()
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "recursive", "found"),
    [
        ("in/*/{{ ds }}.csv", False, True),
        ("in", False, True),
        ("empty", False, False),
        ("**/*.csv", False, False),
        ("**/*.csv", True, True),
    ],
)
def test_a_file_sensor_matches_files_and_folders_that_hold_one(attempt, folder, pattern, recursive, found):
    outcome = attempt(FileSensor(task_id="wait", filepath=pattern, recursive=recursive, mode="reschedule"))
    assert outcome.state == ("success" if found else "up_for_reschedule")


def test_a_deferred_file_sensor_resumes_when_the_file_arrives(attempt, resumed, folder):
    wait = FileSensor(task_id="wait", filepath="late.csv", deferrable=True)
    outcome = attempt(wait)
    (folder / "late.csv").touch()
    assert resumed(wait, outcome).state == "success"


@pytest.mark.parametrize(("soft", "ending"), [(False, ("failed", True)), (True, ("skipped", False))])
def test_a_deferred_sensor_times_out_like_any_other(attempt, folder, soft, ending):
    wait = FileSensor(task_id="wait", filepath="never.csv", deferrable=True, soft_fail=soft)
    deferral = attempt(wait).deferral
    deferral.timed_out = True
    outcome = attempt(wait, deferral=deferral)
    assert (outcome.state, outcome.final) == ending
