"""Tasks and callbacks that send a message."""

from collections.abc import Sequence
from typing import Any, Self

from tradewind.integrations.email.sending import Addresses, Server, build_mime_message, send_email
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.notifier import BaseNotifier
from tradewind.sdk.operator import BaseOperator

_OPTIONS = ("from_email", "files", "cc", "bcc", "mime_subtype", "mime_charset", "custom_headers")


def _options(owner: object) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in _OPTIONS}


class SmtpHook(BaseHook):
    """Sends through the server that a connection names."""

    conn_name_attr = "smtp_conn_id"
    default_conn_name = "smtp_default"
    conn_type = "smtp"
    hook_name = "SMTP"

    def __init__(self, smtp_conn_id: str | None = None) -> None:
        super().__init__()
        self.smtp_conn_id = smtp_conn_id or self.default_conn_name

    def get_conn(self) -> Self:
        return self

    __enter__ = get_conn

    def __exit__(self, *_: object) -> None:
        """Each message has a session of its own."""

    def send_email_smtp(self, *, from_email: str | None = None, dryrun: bool = False, **parts: Any) -> None:
        """`parts` are the arguments of `build_mime_message`."""
        server = Server.of(self.get_connection(self.smtp_conn_id))
        message, recipients = build_mime_message(from_email or server.sender, **parts)
        if not dryrun:
            server.deliver(message, recipients)

    def test_connection(self) -> tuple[bool, str]:
        try:
            with Server.of(self.get_connection(self.smtp_conn_id)).session():
                return True, "The mail server answered."
        except Exception as error:
            return False, str(error)


class EmailOperator(BaseOperator):
    """Sends through the site's email backend."""

    template_fields: Sequence[str] = ("to", "subject", "html_content", "files", "from_email", "cc", "bcc")
    template_ext: Sequence[str] = (".html",)
    ui_color = "#e6faf9"

    def __init__(
        self,
        *,
        to: Addresses,
        subject: str,
        html_content: str,
        from_email: str | None = None,
        files: list[str] | None = None,
        cc: Addresses = None,
        bcc: Addresses = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.to, self.cc, self.bcc = to, cc, bcc
        self.from_email = from_email
        self.subject = subject
        self.html_content = html_content
        self.files = files or []
        self.mime_subtype, self.mime_charset = mime_subtype, mime_charset
        self.conn_id = conn_id
        self.custom_headers = custom_headers

    def execute(self, context: Any) -> None:
        send_email(self.to, self.subject, self.html_content, conn_id=self.conn_id, **_options(self))


class SmtpOperator(EmailOperator):
    """The SMTP provider's `EmailOperator`, which sends through a connection."""

    custom_operator_name = "EmailOperator"

    def execute(self, context: Any) -> None:
        hook = SmtpHook(self.conn_id)
        hook.send_email_smtp(to=self.to, subject=self.subject, html_content=self.html_content, **_options(self))


class SmtpNotifier(BaseNotifier):
    template_fields = ("to", "subject", "html_content", *_OPTIONS)

    def __init__(
        self,
        to: Addresses,
        from_email: str | None = None,
        subject: str = "{{ dag.dag_id }}: run {{ run_id }}",
        html_content: str = '<a href="{{ ti.log_url | e }}">{{ ti.task_id }}</a>: {{ ti.state }}',
        files: list[str] | None = None,
        cc: Addresses = None,
        bcc: Addresses = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        custom_headers: dict[str, Any] | None = None,
        smtp_conn_id: str | None = None,
    ) -> None:
        super().__init__()
        self.to, self.cc, self.bcc, self.from_email = to, cc, bcc, from_email
        self.subject, self.html_content, self.files = subject, html_content, files
        self.mime_subtype, self.mime_charset = mime_subtype, mime_charset
        self.custom_headers = custom_headers
        self.smtp_conn_id = smtp_conn_id

    def notify(self, context: Any) -> None:
        hook = SmtpHook(self.smtp_conn_id)
        hook.send_email_smtp(to=self.to, subject=self.subject, html_content=self.html_content, **_options(self))
