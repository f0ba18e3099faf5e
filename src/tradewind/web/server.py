"""Listening, and serving until told to stop."""

import errno
import signal
import socket
from pathlib import Path

import uvicorn

from tradewind.model.errors import UserError
from tradewind.store.database import Store

_GRACE = 3  # seconds for requests under way, after a signal


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} on {host} is in use. Stop what has it, or choose another with -p or [api] port."
        else:
            message = (
                f"Cannot listen on {host}, port {port}: {error.strerror}. Check -H and -p, or [api] host and port."
            )
        raise UserError(message) from None


def serve(store: Store, listener: socket.socket, tls: tuple[Path, Path] | None, *, proxy_headers: bool) -> None:
    from tradewind.web.app import create_app

    cert, key = tls or (None, None)
    config = uvicorn.Config(
        create_app(store),
        ssl_certfile=cert,
        ssl_keyfile=key,
        proxy_headers=proxy_headers,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises its signal again once it has stopped, which would otherwise make the exit status a failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    server.run([listener])
