"""`tradewind webserver`, and `standalone`, which runs it beside a scheduler."""

import logging
import socket
from copy import copy
from pathlib import Path

import click

from tradewind.cli import options, scheduler, site
from tradewind.cli.foreground import in_foreground
from tradewind.service import roles, users
from tradewind.store import users as stored
from tradewind.store.database import Store
from tradewind.web import child, config, listener

_log = logging.getLogger("tradewind")

_host = click.option("-H", "--host", "--hostname", help="The address to listen on. By default 127.0.0.1.")
_port = click.option("-p", "--port", type=click.IntRange(0, 65535), help="By default 8080. 0 takes any that is free.")


@click.command(cls=options.Command)
@_host
@_port
def standalone(host: str | None, port: int | None) -> None:
    """Set the site up, or bring its database up to date, and run the scheduler and the server.

    Ctrl-C or SIGTERM lets running tasks finish, and a second one stops them.
    """
    store = scheduler.start(upgrade=True)
    with _listen(store, host, port, config.tls(store.settings, None, None)) as listening, child.Child(listening):
        _create_first_user(store)
        scheduler.schedule(store)


@click.command(cls=options.Command)
@_host
@_port
@click.option("--ssl-cert", type=options.EXISTING_PATH, help="Serve HTTPS with this PEM certificate.")
@click.option("--ssl-key", type=options.EXISTING_PATH, help="The certificate's key.")
@click.option("--proxy-headers", is_flag=True, help="Believe X-Forwarded-For and -Proto from $FORWARDED_ALLOW_IPS.")
@click.option("-A", "--access-logfile", type=options.FILE, help="Log each request to this file, or for - to stdout.")
@click.option("-E", "--error-logfile", type=options.FILE, hidden=True)
@in_foreground
@click.option("--apps", type=click.Choice(["all", "core", "core,execution"]), hidden=True, expose_value=False)
@click.option("--inherit", type=int, hidden=True)
@options.accepted("-w", "--workers", value=True)
@options.accepted("-k", "--workerclass", value=True)
@options.accepted("-t", "--worker-timeout", value=True)
@options.refused("-L", "--access-logformat", value=True, because="The access log has one format.")
@options.refused("--log-config", value=True, because="Use --log-file and --access-logfile.")
@options.refused("-d", "--debug", "--dev", because="The server has no development mode. Use --verbose.")
def webserver(
    host: str | None,
    port: int | None,
    ssl_cert: Path | None,
    ssl_key: Path | None,
    proxy_headers: bool,
    access_logfile: Path | None,
    error_logfile: Path | None,
    log_file: Path | None,
    pid: Path | None,
    inherit: int | None,
) -> None:
    """Serve the pages, the REST API and the worker API, until Ctrl-C or SIGTERM."""
    if inherit is not None:
        child.follow_parent()
    store = scheduler.start(pid=pid, log_files=[log_file, error_logfile])
    tls = config.tls(store.settings, ssl_cert, ssl_key)
    listening = _listen(store, host, port, tls) if inherit is None else socket.socket(fileno=inherit)
    with store.read() as db:
        if inherit is None and not stored.every(db) and not store.settings.get("oidc", "issuer"):
            _log.warning("Nobody can log in yet. Run `tradewind users create -u admin -r Admin`.")
    _route_uvicorn_logs(access_logfile)

    from tradewind.web.server import serve  # a second to import, so after all that can go wrong

    serve(store, listening, tls, proxy_headers=proxy_headers, access_log=access_logfile is not None)


api_server = copy(webserver)
api_server.name = "api-server"


def _listen(store: Store, host: str | None, port: int | None, tls: config.Tls | None) -> socket.socket:
    checked = config.Config(store)
    checked.warn()
    listening = listener.listen(host or store.settings.host, store.settings.port if port is None else port)
    _log.info("Listening on %s%s", listener.url(listening, tls=tls is not None), checked.prefix)
    return listening


def _create_first_user(store: Store) -> None:
    with store.read() as db:
        if stored.every(db):
            return
    password = users.random_password()
    password_hash = users.hash_password(password)
    with site.writing(store, username="admin", roles=[roles.ADMIN]) as db:
        users.create(db, "admin", roles=[roles.ADMIN], password_hash=password_hash)
    click.echo(f"Log in as admin, with the password {password}")
    click.echo("It is shown only this once. `tradewind users reset-password -u admin` sets another.")


def _route_uvicorn_logs(access_logfile: Path | None) -> None:
    errors, access = logging.getLogger("uvicorn"), logging.getLogger("uvicorn.access")
    errors.handlers, errors.propagate = _log.handlers, False
    errors.setLevel("WARNING")
    if access_logfile:
        handler = logging.StreamHandler(click.open_file(access_logfile, "a", encoding="utf-8"))
        handler.setFormatter(_log.handlers[0].formatter)
        access.handlers, access.propagate = [handler], False
        access.setLevel("INFO")
