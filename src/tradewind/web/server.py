"""Serving until a signal says to stop."""

import gc
import signal
import socket

import uvicorn

from tradewind.service import upkeep
from tradewind.store.database import Store
from tradewind.web.app import create_app
from tradewind.web.config import Tls

_GRACE = 3  # seconds for the requests that are under way


def serve(store: Store, listener: socket.socket, tls: Tls | None, *, proxy_headers: bool, access_log: bool) -> None:
    app = create_app(store)
    config = uvicorn.Config(
        app,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
        proxy_headers=proxy_headers,
        log_config=None,
        access_log=access_log,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    app.state.changes.stopping = lambda: server.should_exit
    # Uvicorn raises its signal again once it has stopped, which would otherwise make the exit status a failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    gc.freeze()  # or each full collection would stall a request to look through all the routes
    with upkeep.of_server(store):
        server.run([listener])
