"""What holds for any schedule, against a reading of the clock minute by minute where one is needed."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzzing import fuzz
from tradewind.model.schedules import Cron, Every, Window
from tradewind.timetables import manual_interval, next_slot, slots_between
from tradewind.timetables.steps import to_span

# A day or so before a change of the clocks: by an hour, half an hour, two hours, at midnight, and by a whole day.
CHANGES = [
    ("America/Los_Angeles", "2024-03-09"),
    ("Europe/London", "2024-10-26"),
    ("Australia/Lord_Howe", "2024-10-04"),
    ("Australia/Lord_Howe", "2024-04-05"),
    ("Antarctica/Troll", "2024-10-26"),
    ("America/Havana", "2024-03-09"),
    ("America/Havana", "2024-11-02"),
    ("Pacific/Apia", "2011-12-29"),
    ("Asia/Kathmandu", "2024-02-28"),
]
minutes = st.sets(st.sampled_from([0, 15, 30, 45]), min_size=1, max_size=2)
hours = st.sets(st.sampled_from([0, 1, 2, 3, 12, 23]), min_size=1, max_size=3)
offsets = st.timedeltas(timedelta(0), timedelta(days=2))


def field(numbers):
    return ",".join(map(str, sorted(numbers))) or "*"


def midnight(day):
    return datetime.fromisoformat(day).replace(tzinfo=UTC)


@st.composite
def schedules(draw):
    """With a start date."""
    zone, day = draw(st.sampled_from(CHANGES))
    days = draw(st.sampled_from(["* * *", "* * 1-5", "31 * *", "L * *", "1,15 * SUN", "29 2 *", "* * FRI#2"]))
    expression = f"{field(draw(minutes))} {field(draw(hours | st.just(set())))} {days}"
    step = draw(st.integers(1, 10**6).map(lambda n: timedelta(seconds=n)) | st.just(relativedelta(months=1)))
    intervals = draw(st.booleans())
    kinds = [Cron((expression,), zone, intervals)] * 3 + [Every(to_span(step), intervals)]
    return draw(st.sampled_from(kinds)), midnight(day) + draw(offsets)


def first_slots(schedule, start, count=6):
    found = []
    while len(found) < count:
        found.append(next_slot(schedule, found[-1].interval if found else None, Window(start), start))
    return found


@fuzz
@given(schedules())
def test_runs_follow_each_other_with_no_gap_or_overlap_and_a_backfill_finds_the_same(drawn):
    schedule, start = drawn
    slots = first_slots(schedule, start)
    assert start <= slots[0].interval.start
    for one, other in pairwise(slots):
        assert one.interval.start < other.interval.start and one.run_after == one.interval.end
        assert not schedule.intervals or one.interval.end == other.interval.start
    assert list(slots_between(schedule, start, slots[-1].interval.start)) == slots


@fuzz
@given(schedules(), st.integers(1, 4), st.floats(0, 0.999))
def test_without_catchup_and_by_hand_a_cron_run_is_the_latest_that_is_due(drawn, number, share):
    schedule, start = drawn
    slots = first_slots(schedule, start)
    now = slots[number].run_after + (slots[number + 1].run_after - slots[number].run_after) * share
    due = next_slot(schedule, slots[0].interval, Window(start, catchup=False), now)
    assert slots[0].interval.start < due.interval.start
    if isinstance(schedule, Cron):
        assert due == slots[number]
        assert not schedule.intervals or manual_interval(schedule, now) == due.interval


@fuzz
@given(st.sampled_from(CHANGES), minutes, hours | st.just(set()))
def test_cron_fires_whenever_the_clock_shows_its_time_and_otherwise_only_for_a_skipped_one(change, minutes, hours):
    zone, start = ZoneInfo(change[0]), midnight(change[1])
    moments = [start + timedelta(minutes=15 * n) for n in range(3 * 96)]
    clock = {moment: moment.astimezone(zone).replace(tzinfo=None) for moment in moments}
    shown = [each for each, wall in clock.items() if wall.minute in minutes and (not hours or wall.hour in hours)]
    schedule = Cron((f"{field(minutes)} {field(hours)} * * *",), change[0], intervals=False)
    fired = [slot.run_after for slot in slots_between(schedule, start, moments[-1])]
    if not hours:
        assert fired == shown
    else:
        once = set({clock[moment]: moment for moment in shown}.values())  # the second time round
        forward = moments[-1].astimezone(zone).utcoffset() > start.astimezone(zone).utcoffset()
        assert once <= set(fired) if forward else sorted(once) == fired
        assert len(fired) <= 3 * len(hours) * len(minutes)
