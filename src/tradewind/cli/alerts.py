"""`tradewind alerts`."""

import click

from tradewind import settings
from tradewind.cli import options
from tradewind.cli.output import count
from tradewind.model.errors import UserError


@click.group(cls=options.Group)
def alerts() -> None:
    """Try the site's alerts."""


@alerts.command()
def test() -> None:
    """Send a message to each URL in [alerts] urls. Exits with 1 if any does not take it."""
    from tradewind.service.alerts import outbox

    current = settings.current()
    if not current.alert_routes:
        raise UserError("No alerts are set up. Put an Apprise URL, such as slack://TOKEN, in [alerts] urls.")
    faults = 0
    for route in current.alert_routes:
        scope = ", ".join(sorted(route.labels)) or "every DAG"
        fault = outbox.send(
            route, "A test of Tradewind's alerts", f"Alerts for {scope} come here.\n{current.base_url}/"
        )
        click.echo(f"{route}, for {scope}: {fault or 'sent'}")
        faults += bool(fault)
    if faults:
        raise UserError(f"{count(faults, 'URL')} did not take the message.")
