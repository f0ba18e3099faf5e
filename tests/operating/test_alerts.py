"""Alerts, the heartbeat, metrics and JSON logs, from a real scheduler and server to a webhook."""

import json
import logging
import re
from datetime import UTC, datetime, timedelta

import click
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.server import Server
from tests.service.conftest import History
from tests.services.stand_in import Reply, StandIn
from tests.site import Site
from tradewind import settings
from tradewind.cli import foreground
from tradewind.model.spec import TaskSpec
from tradewind.service import roles
from tradewind.service import runs as run_service
from tradewind.service.alerts import causes, outbox
from tradewind.settings import AirflowConfigException
from tradewind.settings.alerts import parse_routes
from tradewind.store import alerts

pytestmark = pytest.mark.xdist_group("alerts")

DAGS = """
def fail():
    raise ValueError("no rows <for> " + Variable.get("api_secret"))

with DAG("money", schedule=None, tags=["Finance"]):
    py("load", fail)
with DAG("other", schedule=None, default_args={"owner": "Data Team"}):
    py("load", fail)
with DAG("crawl", schedule=None, max_active_runs=1):
    py("fetch", lambda run_id: run_id == "stuck" and wait_for("go"))
with DAG("behind", schedule="@daily", start_date=START, end_date=datetime(2024, 1, 2), max_active_runs=1):
    py("fetch", lambda: wait_for("go"))
"""


class Webhook(StandIn):
    def reset(self):
        self.status, self.requests = 200, []

    def answer(self, request):
        self.requests.append((self.status, request))
        return Reply("", self.status)

    def address(self, name):
        return f"json://127.0.0.1:{self.server_port}/{name}"

    def texts(self, name="all", holding="", status=200):
        bodies = [each.body for code, each in self.requests if each.path == f"/{name}" and code == status]
        return [text for body in bodies if holding in (text := f"{body['title']}\n{body['message']}")]


@pytest.fixture(scope="module")
def hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture(scope="module")
def live(hook, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("alerts") / "home") as site:
        urls = f'{hook.address("all")}\ntag:finance {hook.address("finance")}\nowner:"data team" {hook.address("data")}'
        site.configure(alerts__urls=urls, alerts__group_seconds=0.6, alerts__late_seconds=1, alerts__slow_seconds=1)
        site.configure(alerts__down_seconds=3, alerts__heartbeat_url=f"{hook.url}/beat", alerts__heartbeat_seconds=1)
        site.configure(logging__json_logs=True, api__base_url="http://tradewind.example")
        site.cli("variables", "set", "api_secret", "hunter2hunter2")
        site.dag("dags", DAGS)
        site.scheduler = site.start()
        yield site


@pytest.fixture(scope="module")
def server(live):
    live.wait(lambda: "Scheduling" in live.output())
    with Server(live) as server, Server(live):  # two, and each alert must still arrive once
        yield server


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_a_failed_run_reaches_those_it_is_routed_to_with_its_error_and_a_link(live, hook):
    live.run("money", run_id="first")
    (text,) = live.wait(lambda: hook.texts("finance", "first"))
    assert "Run first of money failed\nload: ValueError: no rows <for> ***" in text
    assert "http://tradewind.example/dags/money/runs/first" in text
    live.run("other", run_id="second")
    live.wait(lambda: hook.texts("data", "second") and hook.texts("all", "second"))
    assert not hook.texts("data", "first") + hook.texts("finance", "second")
    assert len(hook.texts("all", "Run first")) == 1


def test_a_burst_is_one_message(live, hook):
    live.loaded("money")
    live.do(lambda db: [run_service.trigger(db, "money", run_id=f"burst{n}") for n in range(5)])
    (text,) = live.wait(lambda: hook.texts("finance", "burst"))
    assert text.startswith("5 alerts: 5 failed")
    assert text.count("no rows") == text.count("/runs/burst") == 5


def test_slow_and_late_runs_are_told_once_each(live, hook):
    for _ in range(3):
        live.run("crawl")
    live.trigger("crawl", run_id="stuck")
    live.trigger("crawl", run_id="next")
    assert "fetch is running" in live.wait(lambda: hook.texts(holding="Run stuck of crawl is slow"))[0]
    assert "max_active_runs is 1, taken by stuck" in live.wait(lambda: hook.texts(holding="DAG crawl is late"))[0]
    assert "due at 2024-01-03 00:00:00 UTC" in live.wait(lambda: hook.texts(holding="DAG behind is late"))[0]
    live.run("money", run_id="marker")
    live.wait(lambda: hook.texts(holding="marker"))
    assert [len(hook.texts(holding=text)) for text in ("crawl is slow", "crawl is late", "behind is late")] == [1, 1, 1]


def test_a_file_that_stops_loading_is_told_each_time_it_breaks(live, hook):
    for time in (1, 2):
        live.dag("fragile", 'dag = DAG("fragile", schedule=None, tags=["finance"])')
        live.loaded("fragile")
        live.wait(lambda: not live.errors() and not live.read(alerts.standing, ["not loading"]))
        live.dag("fragile", f"raise KeyError('break {time}')")
        (text,) = live.wait(lambda time=time: hook.texts("finance", f"break {time}"))
        assert re.match(r"fragile.py does not load\n.*, line \d+: KeyError.*\n.*/errors$", text)


def test_metrics_show_the_site_to_those_who_may_see_it(live, server):
    run = live.run("money")
    live.wait(lambda: live.runs("behind"))
    found = metrics(server)
    assert found["tradewind_scheduler_up",] == 1
    assert found["tradewind_pool_slots", "default_pool"] == 128
    assert found["tradewind_active_runs", "behind", "running"] == 1
    assert found["tradewind_active_tasks", "behind", "running"] == 1
    assert found["tradewind_last_run_end_timestamp_seconds", "money", "failed"] == pytest.approx(
        run.end_date.timestamp(), abs=0.01, rel=0
    )
    assert server.visitor().get("/metrics").status_code == 401
    token = live.cli("tokens", "create", "-u", "admin").stdout.strip()
    assert metrics(server.visitor(headers={"Authorization": f"Bearer {token}"}))["tradewind_scheduler_up",] == 1
    live.do(roles.create, "Scraper", [("can_read", "Cluster Activity")])
    assert not [key for key in metrics(server.as_user("scraper", "Scraper")) if "money" in key]


def test_the_link_opens_the_run(live, hook, server):
    live.run("money", run_id="a+b:c")
    link = re.search(r"example(\S+a%2Bb\S+)", live.wait(lambda: hook.texts("finance", "a+b:c"))[0])[1]
    page = server.get(link, follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, "/dags/money/runs/a+b:c")


def test_the_server_tells_of_a_dead_scheduler_and_sends_what_that_left(live, hook, server):
    live.wait(lambda: any(request.path == "/beat" for _, request in hook.requests))
    hook.status = 500
    live.run("money", run_id="survivor")
    live.wait(lambda: "Cannot send alerts to URL 2" in live.output())
    live.signal("go")
    live.scheduler.kill()
    live.scheduler.wait()
    hook.status, before = 200, len(hook.requests)
    for name in ("all", "finance", "data"):
        live.wait(lambda name=name: hook.texts(name, "The scheduler is down"))
    live.wait(lambda: hook.texts("finance", "survivor"))
    assert "/beat" not in [request.path for _, request in hook.requests[before:]]
    assert metrics(server)["tradewind_scheduler_up",] == 0
    live.scheduler = live.start()
    live.wait(lambda: not live.read(alerts.standing, ["scheduler down"]))
    assert len(hook.texts("finance", "survivor")) == len(hook.texts("finance", "scheduler is down")) == 1


def test_a_traceback_is_one_field_of_a_json_line(site, monkeypatch, capsys):
    site.configure(logging__json_logs=True)
    monkeypatch.setattr(settings, "current", lambda: site.store.settings)
    monkeypatch.setattr(foreground, "_log", log := logging.Logger("trial"))
    with click.Context(click.Command("trial")):
        foreground.log_to_stderr("INFO")
    log.error("Failed.", exc_info=KeyError("two\nlines"))
    assert json.loads(capsys.readouterr().err)["exception"] == "KeyError: 'two\\nlines'"


def test_every_line_of_the_log_is_json_and_none_has_a_url(live, hook):
    live.run("money", run_id="logged")
    live.wait(lambda: "logged" in live.output())
    lines = [json.loads(line) for line in live.output().splitlines()]
    assert ("warning", "Run logged of money ended in failed.") in [(each["level"], each["event"]) for each in lines]
    assert "/finance" not in live.output() + live.cli("config", "list").stdout
    assert "/beat" not in live.cli("config", "list").stdout


def test_an_alert_outlasts_its_process_and_a_flood_is_counted(site, hook):
    site.configure(alerts__urls=hook.address("later"), alerts__group_seconds=0)
    with site.store.write() as db:
        history = History(db)
        history.dag(TaskSpec(task_id="t", operator="X"))
        causes.runs_ended(db, [history.finish(history.run(day=day), t="failed") for day in range(1, 31)])
        held = datetime.now(UTC) + timedelta(hours=1)
        (route,) = site.store.settings.alert_routes
        keys = [each.key for each in alerts.unsent(db, route.id)]
        alerts.change(db, route.id, keys, held_until=held)
    outbox.deliver(site.store)
    assert not hook.texts("later"), "Another process has claimed them."
    site.do(alerts.change, route.id, keys, held_until=datetime.now(UTC))
    site.start()
    (text,) = site.wait(lambda: hook.texts("later"))
    assert text.startswith("30 alerts: 30 failed") and "And 5 more" in text


def post_all(site, *details):
    with site.store.write() as db:
        for detail in details:
            outbox.post(db, outbox.key_of(detail), outbox.Trouble("failed", "A run failed", detail, "/the/run", None))
    outbox.deliver(site.store)


def test_a_chat_gets_the_link_of_a_long_message_and_calls_nobody(site, hook):
    site.configure(alerts__urls=f"mmost://127.0.0.1:{hook.server_port}/chat", alerts__group_seconds=0)
    post_all(site, "@channel <!here> me@example.com " + "x" * 5000)
    post_all(site, *(str(number) * 900 for number in range(9)))
    single, burst = (each.body["text"] for _, each in hook.requests if each.path == "/hooks/chat")
    assert "@\u200bchannel <\u200b!here> me@example.com x" in single
    assert single.endswith("x…\nhttp://localhost:8080/the/run")
    assert burst.endswith("/the/run\n\nAnd 5 more: http://localhost:8080/")


def test_an_error_stays_text_in_an_email(site, smtp, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(smtp.certificate))
    url = f"mailtos://{':'.join(smtp.login)}@127.0.0.1:{smtp.port}?from=site@example.com&to=oncall@example.com"
    site.configure(alerts__urls=url, alerts__group_seconds=0)
    post_all(site, "<b>größer</b>")
    (mail,) = smtp.to("oncall@example.com")
    text = mail.get_body().get_content()
    assert mail["Subject"] == "A run failed" and "http://localhost:8080/the/run" in text
    assert ("&lt;b&gt;größer" if mail.get_body().get_content_subtype() == "html" else "<b>größer") in text


def test_urls_can_be_tried_and_a_bad_one_stops_the_start(site, hook):
    site.configure(alerts__urls=hook.address("trial"))
    assert "for every DAG: sent" in site.cli("alerts", "test").stdout
    assert hook.texts("trial", "A test")
    site.configure(alerts__urls="nosuchservice://token")
    refusal = site.cli("scheduler", check=False, timeout=60).stderr
    assert "cannot use URL 1 of [alerts] urls (nosuchservice://)" in refusal and "token" not in refusal


@pytest.mark.parametrize(
    "text",
    [
        "a://x/#c tag:T owner:'A B' b://y?to=p,q",
        '"a://x/#c"  # everything\n tag: t, Owner:"a b" b://y?to=p,q,',
        "a://x/#c, tag:t,owner:'a b' b://y?to=p,q",
    ],
)
def test_routes_are_read_as_people_type_them(text):
    assert [route[1:] for route in parse_routes(text)] == [
        ("a://x/#c", set()),
        ("b://y?to=p,q", {"tag:t", "owner:a b"}),
    ]


@pytest.mark.parametrize("text", ["a://x tag:t", "team:t a://x", "hooks.example/secret"])
def test_a_route_that_makes_no_sense_is_refused(text):
    with pytest.raises(AirflowConfigException, match=r"\[alerts\] urls has"):
        parse_routes(text)
