"""Clients for Slack's Web API and for its incoming webhooks."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tradewind.integrations.clients import extras_of, library
from tradewind.sdk.arguments import InvalidValue, whole_number
from tradewind.sdk.connection import Connection, InvalidConnection
from tradewind.sdk.exceptions import AirflowException, AirflowNotFoundException
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.sensitive import mask_secret

CLIENT_LIBRARIES = ("slack_sdk",)
RATE_LIMIT_RETRIES = 5


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _client_options(connection: Connection, names: tuple[str, ...], arguments: Mapping[str, Any]) -> dict[str, Any]:
    extras = extras_of(connection)
    options = {name: extras[name] for name in names if name in extras} | given(**arguments)
    if "timeout" in options:
        options["timeout"] = whole_number("Slack's timeout", options["timeout"], minimum=1)
    # The library's default sends again after a broken connection, which can post a message twice. A 429 posted nothing.
    rate_limits = library("slack_sdk.http_retry").RateLimitErrorRetryHandler(RATE_LIMIT_RETRIES)
    return {"retry_handlers": [rate_limits]} | options


class SlackHook(BaseHook):
    """The Connection's password is the token. With `token`, the default Connection need not exist."""

    conn_name_attr = "slack_conn_id"
    default_conn_name = "slack_api_default"
    conn_type = "slack"
    hook_name = "Slack API"

    def __init__(self, token: str | None = None, slack_conn_id: str | None = None, **client_args: Any) -> None:
        super().__init__()
        self.token, self.client_args = token, client_args
        self.slack_conn_id = slack_conn_id or self.default_conn_name

    @cached_property
    def client(self) -> Any:
        try:
            connection = self.get_connection(self.slack_conn_id)
        except AirflowNotFoundException:
            if not self.token or self.slack_conn_id != self.default_conn_name:
                raise
            connection = Connection(self.slack_conn_id)
        if not (token := (self.token or connection.password or "").strip()):
            raise InvalidConnection(self.slack_conn_id, "it has no password. Put the Slack token there")
        mask_secret(token)
        options = _client_options(connection, ("base_url", "proxy", "timeout"), self.client_args)
        return library("slack_sdk").WebClient(token, **options)

    def get_conn(self) -> Any:
        return self.client

    def call(self, api_method: str, api_params: dict[str, Any] | None = None, **kwargs: Any) -> Any:
        """Raises `SlackApiError` unless Slack answers `ok`. `api_params` is Airflow 1.10's form of `json`."""
        return self.client.api_call(api_method, **given(json=api_params), **kwargs)

    def test_connection(self) -> tuple[bool, str]:
        identity = self.call("auth.test")
        return True, f"Connected to {identity['team']} as {identity['user']}."


class SlackWebhookHook(BaseHook):
    """The Connection's password is the webhook's URL, or the part of it that follows the host."""

    conn_name_attr = "slack_webhook_conn_id"
    default_conn_name = "slack_default"
    conn_type = "slackwebhook"
    hook_name = "Slack Incoming Webhook"

    def __init__(
        self,
        http_conn_id: str | None = None,
        webhook_token: str | None = None,
        message: str | None = None,
        attachments: list[Any] | None = None,
        blocks: list[Any] | None = None,
        channel: str | None = None,
        username: str | None = None,
        icon_emoji: str | None = None,
        icon_url: str | None = None,
        link_names: bool | None = None,
        *,
        slack_webhook_conn_id: str | None = None,
        **client_args: Any,
    ) -> None:
        """Older providers gave the hook its message, which `execute` sends."""
        super().__init__()
        self.slack_webhook_conn_id = slack_webhook_conn_id or http_conn_id
        self.webhook_token, self.client_args = webhook_token, client_args
        self.message = given(text=message, attachments=attachments, blocks=blocks, link_names=link_names or None)
        self.message |= given(channel=channel, username=username, icon_emoji=icon_emoji, icon_url=icon_url)
        if not (self.slack_webhook_conn_id or webhook_token):
            raise InvalidValue("A Slack webhook needs slack_webhook_conn_id: a Connection whose password is its URL.")

    @cached_property
    def client(self) -> Any:
        conn_id = self.slack_webhook_conn_id
        connection = self.get_connection(conn_id) if conn_id else Connection()
        options = _client_options(connection, ("proxy", "timeout"), self.client_args)
        return library("slack_sdk").WebhookClient(self._url(connection), **options)

    def _url(self, connection: Connection) -> str:
        token = (self.webhook_token or connection.password or extras_of(connection).get("webhook_token", "")).strip()
        base = (connection.host or "hooks.slack.com/services").rstrip("/")
        if not token and base.endswith(("slack.com", "/services")):  # otherwise the host is the whole URL
            raise InvalidConnection(connection.conn_id, "it has no password. Put the webhook's URL there")
        mask_secret(token or base)
        if "://" in token:
            return token
        scheme, _, address = base.rpartition("://")
        host, slash, path = address.partition("/")
        port = f":{connection.port}" if connection.port else ""
        return f"{scheme or connection.schema or 'https'}://{host}{port}{slash}{path}/{token.lstrip('/')}".rstrip("/")

    def get_conn(self) -> Any:
        return self.client

    def send_dict(self, body: dict[str, Any] | str, *, headers: dict[str, str] | None = None) -> Any:
        response = self.client.send_dict(json.loads(body) if isinstance(body, str) else body, headers=headers)
        if response.status_code != 200:
            raise AirflowException(f"Slack's webhook refused the message: {response.status_code} {response.body}")
        return response

    def send(self, *, headers: dict[str, str] | None = None, **fields: Any) -> Any:
        return self.send_dict(given(**fields), headers=headers)

    def send_text(self, text: str, **fields: Any) -> Any:
        return self.send(text=text, **fields)

    def execute(self) -> None:
        self.send_dict(self.message)
