"""A stand-in for Slack: `chat.postMessage`, `auth.test` and one incoming webhook."""

import json

import pytest

from tests.services.stand_in import Reply, StandIn

TOKEN = "xoxb-not-a-real-token"
WEBHOOK = "T000/B000/not-a-real-webhook"


class Slack(StandIn):
    def reset(self):
        self.messages = []
        self.rate_limited = 0  # how many more requests get a 429
        self.hangs_up = False  # after it has posted the message

    def connections(self):
        api = {"conn_type": "slack", "password": TOKEN, "extra": {"base_url": f"{self.url}/api/"}}
        webhook = {"conn_type": "slackwebhook", "password": f"{self.url}/services/{WEBHOOK}"}
        return {"AIRFLOW_CONN_SLACK_API_DEFAULT": json.dumps(api), "AIRFLOW_CONN_SLACK_DEFAULT": json.dumps(webhook)}

    def answer(self, request):
        if self.rate_limited:
            self.rate_limited -= 1
            return Reply({"ok": False, "error": "ratelimited"}, 429, (("Retry-After", "0"),))
        if request.path.startswith("/services/"):
            if request.path != f"/services/{WEBHOOK}":
                return Reply("no_service", 404)
            return self._post(request.body, Reply("ok"), Reply("no_text", 400))
        # The Web API reports its errors with the status 200.
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply({"ok": False, "error": "invalid_auth"})
        if request.path == "/api/auth.test":
            return Reply({"ok": True, "team": "Shop", "user": "bot"})
        if request.path != "/api/chat.postMessage":
            return Reply({"ok": False, "error": "unknown_method"})
        if request.body["channel"].lstrip("#") not in ("general", "data_notifications"):
            return Reply({"ok": False, "error": "channel_not_found"})
        posted = Reply({"ok": True, "channel": "C1", "ts": f"1700000000.{len(self.messages):06}"})
        return self._post(request.body, posted, Reply({"ok": False, "error": "no_text"}))

    def _post(self, message, posted, empty):
        if not any(map(message.get, ("text", "blocks", "attachments"))):
            return empty
        self.messages.append(message)
        return None if self.hangs_up else posted


@pytest.fixture(scope="session")
def slack():
    with Slack() as server:
        yield server
