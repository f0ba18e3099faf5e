import pytest

from tradewind import settings
from tradewind.cli.dates import parse_date
from tradewind.model.errors import UserError


@pytest.fixture(autouse=True)
def paris(monkeypatch, tmp_path):
    monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path))
    monkeypatch.setenv("TRADEWIND__CORE__DEFAULT_TIMEZONE", "Europe/Paris")
    settings.current.cache_clear()
    yield
    settings.current.cache_clear()


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-03",
        " 2024-02-03 ",
        "20240203",
        "2024/02/03",
        "2024-2-3",
        "2024.02.03",
        "3 Feb 2024",
        "February 3, 2024",
    ],
)
def test_a_day_begins_at_midnight_in_the_default_zone(text):
    assert parse_date(text).isoformat() == "2024-02-02T23:00:00+00:00"


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T18:00:00Z",
        "2024-01-31 19:00",
        "2024-01-31T20:00+02:00",
        "2024-01-31 20:00:00 +0200",
        "2024-01-31 18:00 UTC",
        "2024-01-31 20:00 UTC+2",
        "20240131T190000",
        "2024-01-31 7:00 PM",
        "31/01/2024 19:00",
        "01/31/2024 19:00",
        "Wed, 31 Jan 2024 18:00:00 GMT",
    ],
)
def test_spellings_of_one_moment_agree(text):
    assert parse_date(text).isoformat() == "2024-01-31T18:00:00+00:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("01/02/2024", "more than one date"),
        ("24-01-31", "more than one date"),
        ("2024-01", "more than one date"),
        ("31 January", "more than one date"),
        ("Monday", "more than one date"),
        ("2024-01-31 18:00 CST", "abbreviation"),
        ("2024-01-31+02:00", "no time of day"),
        ("2024-03-31 02:30", "skip or repeat"),
        ("2024-10-27 02:30", "skip or repeat"),
        ("2024-13-01", "not a date"),
        ("2023-02-29", "not a date"),
        ("0001-01-01", "not a date"),
        ("", "not a date"),
    ],
)
def test_a_date_that_is_unclear_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        parse_date(text)
