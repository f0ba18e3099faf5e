"""Tasks that post to Slack. DAGs also build them inside callbacks, and call `execute` themselves."""

from collections.abc import Mapping, Sequence
from typing import Any

from tradewind.integrations.slack.hooks import SlackHook, SlackWebhookHook, given
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensitive import mask_secret


class SlackAPIOperator(BaseOperator):
    """Calls one method of the Web API, and returns Slack's answer."""

    template_fields: Sequence[str] = ("slack_conn_id",)
    ui_color = "#ffba40"

    def __init__(
        self,
        *,
        method: str,
        api_params: dict[str, Any] | None = None,
        slack_conn_id: str | None = None,
        token: str | None = None,
        base_url: str | None = None,
        proxy: str | None = None,
        timeout: int | None = None,
        retry_handlers: list[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method, self.api_params = method, api_params
        self.slack_conn_id, self.token = slack_conn_id, token
        self.client_args = given(base_url=base_url, proxy=proxy, timeout=timeout, retry_handlers=retry_handlers)

    @property
    def hook(self) -> SlackHook:
        return SlackHook(self.token, self.slack_conn_id, **self.client_args)

    def construct_api_call_params(self) -> None:
        """Subclasses set `api_params` here, from their rendered fields."""

    def execute(self, context: Any = None, **_: Any) -> Any:
        if not self.api_params:
            self.construct_api_call_params()
        return self.hook.call(self.method, json=self.api_params).data


class SlackAPIPostOperator(SlackAPIOperator):
    template_fields = ("username", "text", "attachments", "blocks", "channel", "thread_ts", "slack_conn_id")

    def __init__(
        self,
        *,
        channel: str = "#general",
        username: str = "Airflow",
        text: str | None = None,
        icon_url: str | None = None,
        blocks: list[Any] | None = None,
        attachments: list[Any] | None = None,
        thread_ts: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(method="chat.postMessage", **kwargs)
        self.channel, self.thread_ts = channel, thread_ts
        self.username, self.icon_url = username, icon_url
        self.text, self.blocks, self.attachments = text, blocks, attachments

    def construct_api_call_params(self) -> None:
        names = ("channel", "thread_ts", "username", "icon_url", "text", "blocks", "attachments")
        self.api_params = given(**{name: getattr(self, name) for name in names})


class SlackWebhookOperator(BaseOperator):
    template_fields: Sequence[str] = ("webhook_token", "message", "attachments", "blocks", "channel", "username")
    ui_color = "#ffba40"

    def __init__(
        self,
        *,
        slack_webhook_conn_id: str | None = None,
        http_conn_id: str | None = None,
        webhook_token: str | None = None,
        message: str = "",
        attachments: list[Any] | None = None,
        blocks: list[Any] | None = None,
        channel: str | None = None,
        username: str | None = None,
        icon_emoji: str | None = None,
        icon_url: str | None = None,
        link_names: bool = False,
        proxy: str | None = None,
        timeout: int | None = None,
        retry_handlers: list[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.slack_webhook_conn_id, self.webhook_token = slack_webhook_conn_id or http_conn_id, webhook_token
        self.message, self.attachments, self.blocks, self.link_names = message, attachments, blocks, link_names
        self.channel, self.username, self.icon_emoji, self.icon_url = channel, username, icon_emoji, icon_url
        self.client_args = given(proxy=proxy, timeout=timeout, retry_handlers=retry_handlers)

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        mask_secret(self.webhook_token)  # before the rendered fields are stored

    @property
    def hook(self) -> SlackWebhookHook:
        return SlackWebhookHook(self.slack_webhook_conn_id, self.webhook_token, **self.client_args)

    def execute(self, context: Any = None) -> None:
        names = ("attachments", "blocks", "channel", "username", "icon_emoji", "icon_url")
        fields = {name: getattr(self, name) for name in names}
        self.hook.send(text=self.message, link_names=self.link_names or None, **fields)
