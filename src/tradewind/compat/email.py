"""`send_email` and `EmailOperator`, on the site's `[smtp]` settings."""

import mimetypes
import re
import smtplib
import ssl
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import Any

from tradewind import settings
from tradewind.compat.helpers import import_string
from tradewind.sdk.exceptions import AirflowException, AirflowNotFoundException
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.operator import BaseOperator

Addresses = str | Iterable[str] | None

SMTP_BACKEND = "airflow.utils.email.send_email_smtp"


def send_email(to: Addresses, subject: str, html_content: str, *args: Any, **kwargs: Any) -> Any:
    """Send a message through the site's `[email] email_backend`."""
    conf = settings.current()
    backend = conf.get("email", "email_backend")
    kwargs["conn_id"] = kwargs.get("conn_id") or conf.get("email", "email_conn_id")
    kwargs.setdefault("from_email", conf.get("email", "from_email") or None)
    send = send_email_smtp if backend == SMTP_BACKEND else import_string(backend)
    return send(to, subject, html_content, *args, **kwargs)


def send_email_smtp(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses = None,
    bcc: Addresses = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str = "smtp_default",
    from_email: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
) -> None:
    conf = settings.current()
    sender = from_email or conf.get("smtp", "smtp_mail_from")
    if not sender:
        raise AirflowException("The message has no sender. Set [smtp] smtp_mail_from.")
    message, recipients = build_mime_message(
        sender, to, subject, html_content, files, cc, bcc, mime_subtype, mime_charset, custom_headers
    )
    if not dryrun:
        _deliver(message, sender, recipients, conn_id)


def build_mime_message(
    mail_from: str,
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    cc: Addresses = None,
    bcc: Addresses = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    custom_headers: Mapping[str, Any] | None = None,
) -> tuple[EmailMessage, list[str]]:
    """The message, and everyone to whom it goes."""
    shown, copied, hidden = map(get_email_address_list, (to, cc, bcc))
    message = EmailMessage()
    message.set_content(html_content, subtype="html", charset=mime_charset, cte="base64")
    message.make_mixed()
    for file in map(Path, files or ()):
        kind, _, subtype = (mimetypes.guess_type(file)[0] or "application/octet-stream").partition("/")
        message.add_attachment(file.read_bytes(), maintype=kind, subtype=subtype, filename=file.name)
    message.set_type(f"multipart/{mime_subtype}")
    headers = {"From": mail_from, "To": ", ".join(shown), "Cc": ", ".join(copied), "Subject": " ".join(subject.split())}
    headers |= {"Date": formatdate(localtime=True), "Message-ID": make_msgid(domain="tradewind.invalid")}
    for name, value in {**headers, **(custom_headers or {})}.items():
        if value:
            message[name] = value
    return message, [*shown, *copied, *hidden]


def get_email_address_list(addresses: Addresses) -> list[str]:
    parts = re.split("[,;]", addresses) if isinstance(addresses, str) else addresses or ()
    return [part.strip() for part in parts if part.strip()]


def _deliver(message: EmailMessage, sender: str, recipients: list[str], conn_id: str) -> None:
    conf = settings.current()
    user, password = conf.get("smtp", "smtp_user"), conf.get("smtp", "smtp_password")
    with suppress(AirflowNotFoundException):
        connection = BaseHook.get_connection(conn_id)
        if connection.login:
            user, password = connection.login, connection.password or ""
    host, port = conf.get("smtp", "smtp_host"), conf.getint("smtp", "smtp_port")
    timeout = conf.getfloat("smtp", "smtp_timeout")
    tls = ssl.create_default_context()
    encrypted = conf.getboolean("smtp", "smtp_ssl")
    server = (
        smtplib.SMTP_SSL(host, port, timeout=timeout, context=tls)
        if encrypted
        else smtplib.SMTP(host, port, timeout=timeout)
    )
    with server:
        if not encrypted and conf.getboolean("smtp", "smtp_starttls"):
            server.starttls(context=tls)
        if user and password:
            server.login(user, password)
        server.send_message(message, sender, recipients)


class EmailOperator(BaseOperator):
    template_fields: Sequence[str] = ("to", "subject", "html_content", "files")
    template_ext: Sequence[str] = (".html",)
    ui_color = "#e6faf9"

    def __init__(
        self,
        *,
        to: Addresses,
        subject: str,
        html_content: str,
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
        self.subject = subject
        self.html_content = html_content
        self.files = files or []
        self.mime_subtype, self.mime_charset = mime_subtype, mime_charset
        self.conn_id = conn_id
        self.custom_headers = custom_headers

    def execute(self, context: Any) -> None:
        options = ("files", "cc", "bcc", "mime_subtype", "mime_charset", "conn_id", "custom_headers")
        send_email(self.to, self.subject, self.html_content, **{name: getattr(self, name) for name in options})
