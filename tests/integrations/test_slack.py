import json
import sys

import pytest
from slack_sdk.errors import SlackApiError

from tests.operators.conftest import attempt, dag, launch, result, site  # noqa: F401
from tests.services.slack import TOKEN, WEBHOOK
from tests.site import Site
from tradewind.integrations.slack.hooks import RATE_LIMIT_RETRIES, SlackHook, SlackWebhookHook
from tradewind.integrations.slack.operators import SlackAPIPostOperator, SlackWebhookOperator
from tradewind.model.errors import UserError
from tradewind.sdk.connection import Connection

pytestmark = pytest.mark.usefixtures("dag")


@pytest.fixture(autouse=True)
def _connected(slack, monkeypatch):
    slack.reset()
    for name, value in slack.connections().items():
        monkeypatch.setenv(name, value)


def post():
    return SlackAPIPostOperator(task_id="post", text="hello").execute()


def post_by_webhook():
    return SlackWebhookOperator(task_id="post", slack_webhook_conn_id="slack_default", message="hello").execute()


def test_a_message_is_rendered_and_its_timestamp_returned(slack, result):
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": 'Café "{{ ds }}"'}}]
    answer = result(SlackAPIPostOperator(task_id="post", text="On {{ ds }}", blocks=blocks, thread_ts="1.5"))
    (message,) = slack.messages
    assert (message["channel"], message["text"], message["thread_ts"]) == ("#general", "On 2024-03-05", "1.5")
    assert message["blocks"][0]["text"]["text"] == 'Café "2024-03-05"'
    assert answer["ts"] == "1700000000.000000"


def test_a_token_needs_no_connection(slack, monkeypatch):
    monkeypatch.delenv("AIRFLOW_CONN_SLACK_API_DEFAULT")
    SlackAPIPostOperator(task_id="post", token=f"{TOKEN}\n", base_url=f"{slack.url}/api/", text="hello").execute()
    assert len(slack.messages) == 1


@pytest.mark.parametrize(
    ("arguments", "fault"), [({"channel": "#nowhere"}, "channel_not_found"), ({"token": "xoxb-old"}, "invalid_auth")]
)
def test_a_refusal_with_the_status_200_fails_the_task(attempt, arguments, fault):
    outcome = attempt(SlackAPIPostOperator(task_id="post", text="hello", **arguments))
    assert outcome.state == "failed"
    assert fault in outcome.error


@pytest.mark.parametrize("send", [post, post_by_webhook])
def test_a_rate_limit_is_waited_out(slack, send):
    slack.rate_limited = 2
    send()
    assert (slack.rate_limited, len(slack.messages)) == (0, 1)


def test_a_rate_limit_that_lasts_is_an_error(slack, monkeypatch):
    monkeypatch.setattr("random.random", lambda: 0)  # the library adds up to a second to each wait
    slack.rate_limited = RATE_LIMIT_RETRIES + 1
    with pytest.raises(SlackApiError, match="ratelimited"):
        post()


@pytest.mark.parametrize("send", [post, post_by_webhook])
def test_a_message_whose_answer_is_lost_is_not_posted_again(slack, send):
    slack.hangs_up = True
    with pytest.raises(ConnectionError):
        send()
    assert len(slack.messages) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"host": "{url}/services/", "password": f"/{WEBHOOK}"},
        {"host": "127.0.0.1/services", "port": "{port}", "schema": "http", "password": WEBHOOK},
        {"host": "{url}/services", "extra": f'{{"webhook_token": "{WEBHOOK}"}}'},
        {"host": f"{{url}}/services/{WEBHOOK}"},
    ],
)
def test_a_webhook_is_found_in_each_form_of_its_connection(slack, monkeypatch, fields):
    text = json.dumps({"conn_type": "http", **fields})
    monkeypatch.setenv("AIRFLOW_CONN_OLD", text.replace("{url}", slack.url).replace("{port}", str(slack.server_port)))
    SlackWebhookHook(http_conn_id="old", message="hello", channel="#ops", link_names=True).execute()
    assert slack.messages == [{"text": "hello", "channel": "#ops", "link_names": True}]


def test_a_revoked_webhook_fails_the_task_and_stays_secret(slack, attempt):
    outcome = attempt(SlackWebhookOperator(task_id="post", webhook_token=f"{slack.url}/services/gone", message="hello"))
    assert "404 no_service" in outcome.error
    assert json.loads(outcome.rendered)["webhook_token"] == "***"


def test_the_connection_can_be_tested():
    assert Connection.get("slack_api_default").test_connection() == (True, "Connected to Shop as bot.")


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "slack_sdk", None)
    with pytest.raises(UserError, match=r"pip install '\.\[slack\]'"):
        SlackHook().get_conn()


def test_tasks_and_callbacks_post_under_the_scheduler(slack, tmp_path):
    with Site(tmp_path / "real", **slack.connections()) as real:
        real.dag(
            "d",
            f"""
            from airflow.contrib.operators.slack_webhook_operator import SlackWebhookOperator
            from airflow.operators.slack_operator import SlackAPIPostOperator
            from airflow.providers.slack.notifications.slack import send_slack_notification
            from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier

            def alert(context):
                SlackWebhookOperator(task_id="alert", http_conn_id="slack_default", message="by hand").execute(context)

            ended = SlackWebhookNotifier(text="{{{{ dag.dag_id }}}} failed")
            with DAG("d", schedule=None, on_failure_callback=ended):
                warm = py("warm", lambda: "slack_sdk" in sys.modules)
                post = SlackAPIPostOperator(task_id="post", token="{TOKEN}", text="posted")
                notifier = send_slack_notification(text="{{{{ ti.task_id }}}} failed")
                warm >> post >> py("bad", lambda: 1 / 0, on_failure_callback=[alert, notifier])
            """,
        )
        real.start()
        run = real.run("d")
        real.wait(lambda: len(slack.messages) == 4)
        assert {message["text"] for message in slack.messages} == {"posted", "by hand", "bad failed", "d failed"}
        assert real.xcom(run, "warm"), "each task would import the library anew"
