"""A mail server that keeps what it is given. It insists on STARTTLS and a login."""

import ssl
import subprocess
from email import message_from_bytes, policy

import pytest

from tests.services.database import free_port, require


class Mailbox:
    login = ("postie", "stamp-1234")

    def __init__(self, folder):
        self.port, self.certificate, self.key = free_port(), folder / "certificate.pem", folder / "key.pem"
        self.envelopes = []
        subject = ["-subj", "/CN=mail", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self.key, "-out", self.certificate]
        command = [require("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", *subject, *files]
        subprocess.run(command, check=True, capture_output=True)

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return "250 OK"

    def to(self, address):
        received = [each.content for each in self.envelopes if address in each.rcpt_tos]
        return [message_from_bytes(content, policy=policy.default) for content in received]

    def environment(self):
        settings = {"HOST": "127.0.0.1", "PORT": str(self.port), "USER": self.login[0], "PASSWORD": self.login[1]}
        variables = {f"AIRFLOW__SMTP__SMTP_{name}": value for name, value in settings.items()}
        return variables | {"SSL_CERT_FILE": str(self.certificate)}


@pytest.fixture(scope="session")
def smtp(tmp_path_factory):
    from aiosmtpd.controller import Controller
    from aiosmtpd.smtp import AuthResult

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=tuple(part.decode() for part in given) == mailbox.login, handled=False)

    mailbox = Mailbox(tmp_path_factory.mktemp("smtp"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(mailbox.certificate, mailbox.key)
    rules = {"tls_context": tls, "require_starttls": True, "auth_required": True, "authenticator": check}
    server = Controller(mailbox, "127.0.0.1", mailbox.port, server_hostname="mail", ready_timeout=60, **rules)
    server.start()
    yield mailbox
    server.stop()
