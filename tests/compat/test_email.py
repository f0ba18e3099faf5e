import socketserver
import threading
from email import message_from_bytes, policy

import pytest

from tradewind import settings
from tradewind.compat.email import EmailOperator
from tradewind.sdk import site


class Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"RCPT":
                self.server.recipients.append(line.decode().partition(":")[2].strip("<>\r\n"))
            if verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                self.server.data = b"".join(iter(self.rfile.readline, b".\r\n"))
            self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")


@pytest.fixture
def server(tmp_path, monkeypatch):
    with socketserver.TCPServer(("127.0.0.1", 0), Session) as server, site.connected(lambda request: None):
        server.recipients = []
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path))
        for key, value in {"HOST": "127.0.0.1", "PORT": server.server_address[1], "STARTTLS": False}.items():
            monkeypatch.setenv(f"AIRFLOW__SMTP__SMTP_{key}", str(value))
        settings.current.cache_clear()
        yield server
    settings.current.cache_clear()


def test_a_message_reaches_everyone_with_its_attachment_and_hides_bcc(server, tmp_path):
    (tmp_path / "report.csv").write_bytes(b"a,b\n")
    EmailOperator(
        task_id="mail",
        to="a@example.com; b@example.com",
        bcc=["c@example.com"],
        subject="Grüße\n",
        html_content="<b>Größe</b>",
        files=[str(tmp_path / "report.csv")],
    ).execute({})
    message = message_from_bytes(server.data, policy=policy.default)
    assert server.recipients == ["a@example.com", "b@example.com", "c@example.com"]
    assert b"c@example.com" not in server.data
    assert (message["Subject"], message.get_body().get_content().strip()) == ("Grüße", "<b>Größe</b>")
    assert [(part.get_filename(), part.get_content()) for part in message.iter_attachments()] == [
        ("report.csv", "a,b\n")
    ]
