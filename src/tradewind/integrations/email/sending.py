"""Building a message and handing it to a server."""

import mimetypes
import re
import smtplib
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from functools import partial
from logging import getLogger
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from tradewind import settings
from tradewind.integrations.clients import extras_of, is_on
from tradewind.sdk.arguments import InvalidValue, as_list, not_supported
from tradewind.sdk.connection import Connection
from tradewind.sdk.exceptions import AirflowException, AirflowNotFoundException
from tradewind.sdk.hook import BaseHook

Addresses = str | Iterable[str] | None

SMTP_BACKEND = "airflow.utils.email.send_email_smtp"

log = getLogger(__name__)


def send_email(to: Addresses, subject: str, html_content: str, *args: Any, **kwargs: Any) -> Any:
    """Send a message through the site's `[email] email_backend`."""
    conf = settings.current()
    backend = conf.get("email", "email_backend")
    kwargs["conn_id"] = kwargs.get("conn_id") or conf.get("email", "email_conn_id")
    kwargs["from_email"] = kwargs.get("from_email") or conf.get("email", "from_email") or None
    send = send_email_smtp if backend == SMTP_BACKEND else resolve_name(backend)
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
    server = Server.of_site(conn_id)
    message, recipients = build_mime_message(
        from_email or server.sender,
        to,
        subject,
        html_content,
        files,
        cc,
        bcc,
        mime_subtype,
        mime_charset,
        custom_headers,
    )
    if not dryrun:
        server.deliver(message, recipients)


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
    for file in map(Path, as_list(files)):
        guess, compression = mimetypes.guess_type(file)
        kind, _, subtype = (guess if guess and not compression else "application/octet-stream").partition("/")
        message.add_attachment(file.read_bytes(), maintype=kind, subtype=subtype, filename=file.name)
    message.set_type(f"multipart/{mime_subtype}")
    headers = {"From": mail_from, "To": ", ".join(shown), "Cc": ", ".join(copied), "Subject": " ".join(subject.split())}
    headers |= {"Date": formatdate(localtime=True), "Message-ID": make_msgid(domain="tradewind.invalid")}
    for name, value in {**headers, **(custom_headers or {})}.items():
        if value:
            message[name] = str(value)
    for part in message.walk():
        for name, value in part.items():  # as decoded: "=?utf-8?q?=0A?=" is a line break too
            if re.search(r"[\r\n]", name + value):
                raise InvalidValue(f"The header {name!r} of the message has a line break in it. Remove that.")
    return message, [*shown, *copied, *hidden]


def get_email_address_list(addresses: Addresses) -> list[str]:
    """Split at commas and semicolons, other than those in a quoted name."""
    texts = [addresses] if isinstance(addresses, str) else addresses or ()
    return [part.strip() for text in texts for part in re.findall(r'(?:"[^"]*"|[^,;\n])+', text) if part.strip()]


@dataclass
class Server:
    host: str
    port: int
    sender: str
    user: str | None
    password: str | None = field(repr=False)
    encrypted: bool
    starttls: bool
    verify: bool
    timeout: float
    attempts: int
    origin: str  # where all this was set

    @classmethod
    def of_site(cls, conn_id: str) -> Self:
        """Airflow 2 takes only a login from the connection, and the rest from `[smtp]`. Airflow 3 takes it all."""
        conf = settings.current()
        try:
            connection = BaseHook.get_connection(conn_id)
        except AirflowNotFoundException:
            connection = Connection()
        if connection.host and conf.get("smtp", "smtp_host") == "localhost":
            return cls.of(connection)
        return cls(
            host=conf.get("smtp", "smtp_host"),
            port=conf.getint("smtp", "smtp_port"),
            sender=conf.get("smtp", "smtp_mail_from"),
            user=connection.login or conf.get("smtp", "smtp_user"),
            password=connection.password if connection.login else conf.get("smtp", "smtp_password"),
            encrypted=conf.getboolean("smtp", "smtp_ssl"),
            starttls=conf.getboolean("smtp", "smtp_starttls"),
            verify=conf.get("email", "ssl_context") != "none",
            timeout=conf.getfloat("smtp", "smtp_timeout"),
            attempts=conf.getint("smtp", "smtp_retry_limit"),
            origin="the [smtp] settings",
        )

    @classmethod
    def of(cls, connection: Connection) -> Self:
        conf, extra, origin = settings.current(), extras_of(connection), f"connection {connection.conn_id!r}"
        if not connection.host:
            raise InvalidValue(f"The {origin} names no mail server. Give it a host.")
        if extra.get("auth_type", "basic") != "basic":
            not_supported(f"auth_type={extra['auth_type']!r} ({origin})", "Run: tradewind providers install smtp")
        encrypted = not is_on(extra.get("disable_ssl"))
        return cls(
            host=connection.host,
            port=connection.port or (465 if encrypted else 25),
            sender=extra.get("from_email") or conf.get("email", "from_email") or conf.get("smtp", "smtp_mail_from"),
            user=connection.login,
            password=connection.password,
            encrypted=encrypted,
            starttls=not is_on(extra.get("disable_tls")),
            verify=extra.get("ssl_context") != "none",
            timeout=float(extra.get("timeout", 30)),
            attempts=int(extra.get("retry_limit", 5)),
            origin=origin,
        )

    def deliver(self, message: EmailMessage, recipients: list[str]) -> None:
        if not (recipients and message["From"]):
            raise InvalidValue("A message needs a recipient and a sender. Give to, and set [smtp] smtp_mail_from.")
        with self.session() as session:
            refused = session.send_message(message, to_addrs=recipients)
        log.info("Sent %r to %d recipients.", str(message["Subject"]), len(recipients) - len(refused))
        if refused:  # to fail would send it to the others again
            log.warning("The mail server refused these recipients: %s", refused)

    @contextmanager
    def session(self) -> Iterator[smtplib.SMTP]:
        tls = ssl.create_default_context()
        if not self.verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        try:
            with self._connect(tls) as session:
                if self.starttls and not self.encrypted:
                    session.starttls(context=tls)
                if self.user and self.password:
                    session.login(self.user, self.password)
                yield session
        except OSError as error:
            raise AirflowException(
                f"Mail could not be sent through {self.host}:{self.port}: {error!r}. Check {self.origin}."
            ) from error

    def _connect(self, tls: ssl.SSLContext) -> smtplib.SMTP:
        """Only this step is repeated, as a later one might deliver the message twice."""
        kind = partial(smtplib.SMTP_SSL, context=tls) if self.encrypted else smtplib.SMTP
        for _ in range(self.attempts - 1):
            with suppress(smtplib.SMTPServerDisconnected):
                return kind(self.host, self.port, timeout=self.timeout)
        return kind(self.host, self.port, timeout=self.timeout)
