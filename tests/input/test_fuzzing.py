"""Each parser that the project wrote gives a result or its own error, whatever it reads.

The inputs are the same every time, unless TEST_EXAMPLES asks for that many random ones.
"""

import asyncio
import json
import pickle
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import msgpack

from tests.fuzzing import damaged, fuzz, made_of
from tradewind import settings
from tradewind.cli.dates import parse_date
from tradewind.model import requests
from tradewind.model.errors import UserError
from tradewind.model.jobs import Outcome
from tradewind.model.masking import Masker
from tradewind.model.records import ConnectionRecord, VariableRecord
from tradewind.model.states import TaskState
from tradewind.runner import messages
from tradewind.runner.channel import HEADER, Channel, frame
from tradewind.runner.link import Link
from tradewind.sdk.connection import Connection
from tradewind.sdk.discovery import dag_files
from tradewind.sdk.secret_files import read_connections, read_variables
from tradewind.service import redaction
from tradewind.settings.alerts import parse_routes
from tradewind.settings.keys import KEYS
from tradewind.store.airflow import values as airflow_values
from tradewind.timetables.cron import CronTicks, check_cron, normalize

pytestmark = pytest.mark.usefixtures("home")

MESSAGES = [
    messages.Ask("token", requests.GetXComs("dag", "run", ("tâche",), "key")),
    messages.Ask("token", requests.Mask(("secret",))),
    messages.Ask("token", requests.FindRuns("dag")),
    messages.Children({"token": 7}, {"other": -9}),
    messages.Hold(Outcome(state=TaskState.FAILED, error="why")),
    messages.Report("job", Outcome(state=TaskState.SUCCESS)),
]
KINDS = messages.FromProcess | messages.FromScheduler | messages.Ask
DECODER = msgpack.Decoder(KINDS)
bodies = st.sampled_from([msgpack.encode(each) for each in MESSAGES]).flatmap(damaged) | st.binary(max_size=40)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def through_a_link(stream, piece):
    """The messages that arrive, and how often the link is reported lost once the stream has ended."""

    async def read():
        ours, theirs = socket.socketpair()
        received, lost = [], []
        link = Link(ours, DECODER, received.append, lambda: lost.append(True))
        with theirs, suppress(ConnectionError):
            for start in range(0, len(stream), piece):
                theirs.sendall(stream[start : start + piece])
                link.read()
        while link.read():
            pass
        return received, len(lost)

    return asyncio.run(read())


@fuzz
@given(st.lists(st.sampled_from(MESSAGES), max_size=4), st.integers(1, 80))
def test_messages_arrive_whole_however_the_stream_is_cut(sent, piece):
    stream = b"".join(map(frame, sent))
    assert through_a_link(stream, piece) == (sent, 1)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(stream)
        assert [Channel(ours, DECODER).receive()[0] for _ in sent] == sent


@fuzz
@given(bodies, st.booleans(), st.integers(1, 80))
@example(msgpack.encode(MESSAGES[1]).replace(b"token", b"tok\xffn"), True, 80)
@example(b"\x93\xa5Reply\x01" + b"\x91" * 50_000, True, 4096)
@example(b"\x94\xa8Children\xdf\xff\xff\xff\xff", True, 80)
def test_garbage_ends_a_link_once_and_keeps_what_came_before_it(body, framed, piece):
    stream = frame(MESSAGES[0]) + HEADER.pack(len(body)) * framed + body
    received, lost = through_a_link(stream, piece)
    assert (received[0], lost) == (MESSAGES[0], 1)
    assert all(isinstance(each, get_args(KINDS)) for each in received)


URI = made_of(*"://@/?#&=%[]-. ", "//", "://", "http", "é", "5432", "%40", "%ff", "__extra__", "²", "℀", "\0", "{")


@fuzz
@given(URI | URI.map("db://".__add__))
def test_a_connection_is_read_or_refused(text):
    with suppress(UserError):
        found = Connection.parse(text, "c")
        assert found.port is None or 0 <= found.port <= 65535
        found.get_uri()


part = st.text(min_size=1, max_size=6)


@fuzz
@given(part, part, part, st.integers(1, 65535), st.dictionaries(part, data, min_size=1, max_size=2))
def test_a_connection_comes_back_from_its_uri(login, password, schema, port, extra):
    connection = Connection("c", "my_db", None, "host", login, password, schema, port, extra)
    assert Connection.parse(connection.get_uri(), "c").to_dict() == connection.to_dict()


FILES = {
    "json": made_of(*'{}[]:," \n1', '"a"', '"port"', '"uri"', '"extra"', '"value"', "null", '"\\ud83d"', "NaN"),
    "yaml": made_of(
        *"{}[],?|\"'\n\t", "a: ", "port: ", "extra: ", "\n  ", "- ", "&x ", "*x", "<<: ", "!!int ", "~", "1"
    ),
    "env": made_of(*"=#\"' \n\\{}\r", "a", "b=", "export ", "db://h", '{"port": ', "1"),
}


@pytest.mark.parametrize("kind", FILES)
@fuzz
@given(st.data())
def test_an_import_is_read_or_refused_with_its_name(home, kind, drawn):
    path = home / f"file.{kind}"
    path.write_text(drawn.draw(FILES[kind] | data.map(lambda each: json.dumps({"a": each}))))
    for read in (read_variables, read_connections):
        try:
            found = read(path)
        except UserError as error:
            assert path.name in str(error)
        else:
            assert read is read_connections or all(type(each.key) is type(each.value) is str for each in found)


@pytest.mark.parametrize("syntax", ["regexp", "glob"])
@fuzz
@given(made_of(*"*?[]!\\/(){}#-+^. \n", "**", "a", "z", "é", "(?", "{99999999999}"))
@example("a{99999999999}")
@example("[z-a]")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_ignore_file_is_obeyed_or_refused_with_its_name(home, syntax, text):
    settings.current().set("core", "dag_ignore_file_syntax", syntax)
    (home / "dags" / "a.py").touch()
    (home / "dags" / ".airflowignore").write_text(text)
    try:
        assert [path.name for path in dag_files(home / "dags")] in ([], ["a.py"])
    except UserError as error:
        assert ".airflowignore" in str(error)


VALUE = made_of(
    *"%$~\"'#;-.,/: 01\0", "%(a)s", "${", "inf", "nan", "1e999", "True", "utc", "..", "é", "\n ", "~nobody9"
)
SETTINGS = list(KEYS)


@fuzz
@given(st.sampled_from(SETTINGS), VALUE)
def test_a_setting_is_read_or_refused_with_its_name(home, name, value):
    (home / "airflow.cfg").write_text("[{}]\n{} = {}".format(*name, value))
    try:
        settings.Settings.load().check()
    except UserError as error:
        assert any(word in str(error) for word in ("airflow.cfg", name[1]))


@fuzz
@given(made_of(*"\"' ,:#\n", "tag:", "owner:", "a", "json://h", "://"))
def test_alert_routes_are_read_or_refused(text):
    with suppress(UserError):
        assert all("://" in route.url for route in parse_routes(text))


@fuzz
@given(made_of(*"-/.:T Z+,", "2024", "01", "31", "1", "99", "0001", "9999", "Jan", "UTC", "PM", "CET", "1e400", "h"))
def test_a_date_is_read_or_refused(text):
    with suppress(UserError):
        assert parse_date(text).tzinfo is UTC


@fuzz
@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1)).map(lambda each: each.replace(microsecond=0)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S UTC", " %H:%M:%S+00:00"]),
)
def test_a_date_is_never_misread(moment, day, time):
    try:
        assert parse_date(moment.strftime(day + time)) == moment.replace(tzinfo=UTC)
    except UserError:
        assert day.startswith(("%d/", "%m/", "%d.")) and 12 >= moment.day != moment.month


FIELD = st.just("*") | made_of(*"*/-,#L?W0125", "31", "60", "MON", "feb", "R", "H", size=3)


@fuzz
@given(st.lists(FIELD, min_size=4, max_size=7).map(" ".join) | st.tuples(FIELD, FIELD).map("0 0 %s * %s".__mod__))
def test_a_cron_expression_fires_or_is_refused(text):
    with suppress(UserError):
        check_cron(expression := normalize(text))
        ticks, now = CronTicks((expression,), "Europe/Paris"), datetime(2024, 3, 31, tzinfo=UTC)
        assert ticks.at_or_before(now) <= now < ticks.after(now) < now + timedelta(days=366 * 40)


@fuzz
@given(data, st.integers(2, 5), st.data())
def test_airflows_stored_values_are_read_whole_or_refused(value, protocol, drawn):
    assert airflow_values.read(pickle.dumps({"conf": value}, protocol=4)) == {"conf": value}
    kind = drawn.draw(st.sampled_from(["datetime.datetime", "datetime.date", "uuid.UUID", "builtins.set"]))
    tagged = json.dumps({"__classname__": kind, "__version__": 1, "__data__": value})
    for stored in (drawn.draw(damaged(pickle.dumps({"a": [value, (1, 2)]}, protocol))), tagged):
        with suppress(ValueError):
            airflow_values.read(stored)


@fuzz
@given(st.lists(st.text("abc", min_size=3, max_size=6), min_size=1, max_size=3), st.lists(st.text("abc ", max_size=7)))
def test_no_secret_is_logged_however_the_output_is_cut(secrets, pieces):
    masker, written, held = Masker(secrets), "", ""
    for piece in pieces:
        text, held = masker.split(held + piece)
        written += text
    assert not any(secret in written + held for secret in secrets)


@fuzz
@given(URI | st.fixed_dictionaries({"token": data, "url": URI, "more": data}).map(json.dumps))
def test_what_is_shown_of_a_secret_and_sent_back_unchanged_changes_nothing(text):
    variable, connection = VariableRecord("v", text), ConnectionRecord(conn_id="c", host=text, extra=text)
    assert redaction.restored_variable(redaction.shown_variable(variable), variable) == variable
    assert redaction.restored_connection(redaction.shown_connection(connection), connection) == connection
