"""Callbacks that post to Slack."""

from collections.abc import Sequence
from typing import Any

from tradewind.integrations.slack.hooks import SlackHook, SlackWebhookHook, given
from tradewind.sdk.notifier import BaseNotifier


class SlackNotifier(BaseNotifier):
    template_fields: Sequence[str] = ("text", "channel", "username", "attachments", "blocks")

    def __init__(
        self,
        *,
        slack_conn_id: str = SlackHook.default_conn_name,
        text: str | None = None,
        channel: str = "#general",
        username: str = "Airflow",
        icon_url: str | None = None,
        attachments: Sequence[Any] | None = None,
        blocks: Sequence[Any] | None = None,
        unfurl_links: bool = True,
        unfurl_media: bool = True,
        base_url: str | None = None,
        proxy: str | None = None,
        timeout: int | None = None,
        retry_handlers: list[Any] | None = None,
    ) -> None:
        super().__init__()
        self.slack_conn_id, self.channel, self.username = slack_conn_id, channel, username
        self.text, self.attachments, self.blocks = text, attachments, blocks
        self.appearance = given(icon_url=icon_url, unfurl_links=unfurl_links, unfurl_media=unfurl_media)
        self.client_args = given(base_url=base_url, proxy=proxy, timeout=timeout, retry_handlers=retry_handlers)

    @property
    def hook(self) -> SlackHook:
        return SlackHook(slack_conn_id=self.slack_conn_id, **self.client_args)

    def notify(self, context: Any) -> None:
        message = given(**{name: getattr(self, name) for name in SlackNotifier.template_fields})
        self.hook.call("chat.postMessage", json=message | self.appearance)


class SlackWebhookNotifier(BaseNotifier):
    template_fields: Sequence[str] = ("slack_webhook_conn_id", "text", "attachments", "blocks")

    def __init__(
        self,
        *,
        slack_webhook_conn_id: str = SlackWebhookHook.default_conn_name,
        text: str,
        attachments: Sequence[Any] | None = None,
        blocks: Sequence[Any] | None = None,
        unfurl_links: bool | None = None,
        unfurl_media: bool | None = None,
        proxy: str | None = None,
        timeout: int | None = None,
        retry_handlers: list[Any] | None = None,
    ) -> None:
        super().__init__()
        self.slack_webhook_conn_id = slack_webhook_conn_id
        self.text, self.attachments, self.blocks = text, attachments, blocks
        self.appearance = given(unfurl_links=unfurl_links, unfurl_media=unfurl_media)
        self.client_args = given(proxy=proxy, timeout=timeout, retry_handlers=retry_handlers)

    @property
    def hook(self) -> SlackWebhookHook:
        return SlackWebhookHook(self.slack_webhook_conn_id, **self.client_args)

    def notify(self, context: Any) -> None:
        self.hook.send(text=self.text, attachments=self.attachments, blocks=self.blocks, **self.appearance)
