import pytest

from tradewind.integrations.email.operators import EmailOperator, SmtpOperator
from tradewind.integrations.email.sending import send_email
from tradewind.sdk.exceptions import AirflowException

pytestmark = pytest.mark.xdist_group("email")


@pytest.fixture(autouse=True)
def _configured(smtp, connect, monkeypatch):
    smtp.envelopes.clear()
    for name, value in smtp.environment().items():
        monkeypatch.setenv(name, value)


def test_a_message_reaches_everyone_with_its_attachment_and_hides_bcc(smtp, tmp_path):
    (tmp_path / "report.csv").write_bytes(b"a,b\n")
    EmailOperator(
        task_id="mail",
        to='a@example.com; "Sales, North" <b@example.com>',
        bcc=["c@example.com"],
        subject="Grüße\n",
        html_content="<b>Größe</b>",
        files=[str(tmp_path / "report.csv")],
    ).execute({})
    (envelope,), (message,) = smtp.envelopes, smtp.to("a@example.com")
    assert envelope.rcpt_tos == ["a@example.com", "b@example.com", "c@example.com"]
    assert b"c@example.com" not in envelope.content
    assert (message["Subject"], message.get_body().get_content().strip()) == ("Grüße", "<b>Größe</b>")
    assert {part.get_filename(): part.get_content() for part in message.iter_attachments()} == {"report.csv": "a,b\n"}


@pytest.mark.parametrize(
    ("variable", "cause"), [("AIRFLOW__SMTP__SMTP_PASSWORD", "535"), ("SSL_CERT_FILE", "CERTIFICATE_VERIFY_FAILED")]
)
def test_a_wrong_password_or_an_untrusted_server_is_reported(smtp, monkeypatch, variable, cause):
    monkeypatch.setenv(variable, "wrong")
    with pytest.raises(AirflowException, match=rf"{cause}.*Check the \[smtp\] settings"):
        send_email("a@example.com", "Hello", "")
    assert smtp.envelopes == []


def test_a_connection_can_name_the_server(smtp, connect, monkeypatch):
    monkeypatch.delenv("AIRFLOW__SMTP__SMTP_HOST")
    address = "{}:{}@127.0.0.1:{}".format(*smtp.login, smtp.port)
    connect("smtp_default", f"smtp://{address}?disable_ssl=true&from_email=shop@example.com")
    SmtpOperator(task_id="mail", to="a@example.com", subject="One", html_content="").execute({})
    send_email("a@example.com", "Two", "")
    assert [envelope.mail_from for envelope in smtp.envelopes] == ["shop@example.com"] * 2


def test_retries_failures_and_deaths_are_mailed_without_secrets(smtp, site):
    site.env |= smtp.environment() | {"AIRFLOW_CONN_SHOP": "generic://me:hunter%2622@shop"}
    site.dag(
        "alerts",
        """
        from airflow.hooks.base import BaseHook
        from airflow.operators.email_operator import EmailOperator
        from airflow.providers.smtp.notifications.smtp import send_smtp_notification

        def fail():
            raise ValueError("<b> " + BaseHook.get_connection("shop").password)

        with DAG("alerts", schedule=None, default_args={"retries": 1, "retry_delay": 0}):
            py("fails", fail, email="fails@example.com")
            py("dies", lambda: os.kill(os.getpid(), signal.SIGKILL), email=["dies@example.com"])
            py("last", fail, email="last@example.com", email_on_retry=False)
            py("quiet", fail, email="quiet@example.com", email_on_retry=False, email_on_failure=False)
            py("works", email="quiet@example.com")
            py("tells", on_success_callback=send_smtp_notification("told@example.com", smtp_conn_id="mail"))
            EmailOperator(task_id="mail", to="told@example.com", subject="{{ dag.dag_id }}", html_content="Hello")
        """,
    )
    site.env["AIRFLOW_CONN_MAIL"] = "smtp://{}:{}@127.0.0.1:{}?disable_ssl=true".format(*smtp.login, smtp.port)
    site.start()
    run = site.run("alerts", run_id="first")
    site.wait(lambda: len(smtp.envelopes) >= 7)

    def subjects(name):
        return sorted(message["Subject"] for message in smtp.to(f"{name}@example.com"))

    for name, states in {"fails": 2, "dies": 2, "last": 1, "quiet": 0}.items():
        wanted = ["failed", "up_for_retry"][:states]
        assert subjects(name) == [f"Airflow alert: <TaskInstance: alerts.{name} {run.run_id} [{s}]>" for s in wanted]
    assert subjects("told") == ["alerts", "alerts: run first"]
    body = smtp.to("last@example.com")[0].get_body().get_content()
    assert "Try 2 of 2" in body
    assert "ValueError: &lt;b&gt; ***<" in body
    assert "/tasks/last" in body


@pytest.mark.parametrize(
    ("subject", "headers"), [("=?utf-8?q?Hi=0AReply-To:_b@example.com?=", {}), ("Hi", {"X-A: 1\nX-B": "2"})]
)
def test_text_cannot_start_a_header_of_its_own(smtp, subject, headers):
    with pytest.raises(ValueError, match=r"(?i)header"):
        send_email("a@example.com", subject, "", custom_headers=headers)
    assert smtp.envelopes == []
