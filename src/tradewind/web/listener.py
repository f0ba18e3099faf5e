"""The one socket that the site listens on."""

import errno
import socket

from tradewind.model.errors import UserError


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            advice = "Stop what has it, or choose another with -p or [api] port."
            raise UserError(f"Port {port} on {host} is in use. {advice}") from None
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error}. Check -H and -p, or [api] host and port."
        ) from None


def url(listener: socket.socket, *, tls: bool) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
