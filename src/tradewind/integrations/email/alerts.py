"""The message of `email_on_failure` and `email_on_retry`."""

from html import escape
from pathlib import Path
from typing import Any

from tradewind import settings
from tradewind.integrations.email.sending import send_email
from tradewind.sdk import jinja, site

_SUBJECT = "Airflow alert: <TaskInstance: {{ ti.dag_id }}.{{ ti.task_id }} {{ ti.run_id }} [{{ ti.state }}]>"
_BODY = """\
<p>Try {{ try_number }} of {{ max_tries + 1 }} failed.</p>
<pre>{{ exception_html }}</pre>
<p><a href="{{ ti.log_url | e }}">The task's log</a></p>
"""


def email_alert(context: Any) -> None:
    """The subject starts as Airflow's does, because people's mail filters look for that."""
    ti, error = context["ti"], context.get("exception")
    # Masked before it is escaped, which would change how a secret is spelled.
    cause = site.masker.mask(f"{type(error).__name__}: {error}")
    names = context.copy()
    names.update(exception_html=escape(cause).replace("\n", "<br>"), try_number=ti.try_number, max_tries=ti.max_tries)

    def rendered(setting: str, default: str) -> str:
        path = settings.current().get("email", setting)
        source = Path(path).expanduser().read_text(encoding="utf-8-sig") if path else default
        return site.masker.mask(jinja.render(jinja.compiled(jinja.environment(ti.task.dag, False), source), names))

    send_email(ti.task.email, rendered("subject_template", _SUBJECT), rendered("html_content_template", _BODY))
