"""TCP keep-alive, without which a load balancer drops a connection that is silent for long."""

import socket


def socket_options(*, idle: int, interval: int, count: int) -> list[tuple[int, int, int]]:
    """For a pool of urllib3's. They replace its default, which is TCP_NODELAY."""
    options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    for name, value in {"TCP_KEEPIDLE": idle, "TCP_KEEPINTVL": interval, "TCP_KEEPCNT": count}.items():
        if option := getattr(socket, name, None):  # macOS lacks one
            options.append((socket.IPPROTO_TCP, option, value))
    return options
