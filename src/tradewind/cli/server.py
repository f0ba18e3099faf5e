"""`tradewind webserver`."""

import logging

import click

from tradewind.cli import options, site
from tradewind.cli.scheduler import log_to_stderr
from tradewind.web import server


@click.command(cls=options.Command)
@click.option("-H", "--hostname", "--host", "host")
@click.option("-p", "--port", type=click.IntRange(0, 65535))
def webserver(host: str | None, port: int | None) -> None:
    """Serve the REST API."""
    log_to_stderr("INFO")
    store = site.open_store()
    listener = server.listen(host or store.settings.host, store.settings.port if port is None else port)
    logging.getLogger("tradewind").info("Listening on http://%s:%d", *listener.getsockname()[:2])
    server.serve(store, listener, None, proxy_headers=False)
