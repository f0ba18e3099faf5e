"""A throwaway RabbitMQ server, with a port mapper of its own. Every port is on 127.0.0.1."""

import signal
import subprocess

import pytest

from tests.services.database import DatabaseServer, accepts, free_port, require


class RabbitMq(DatabaseServer):
    stop_signal = signal.SIGTERM

    def __init__(self):
        # Debian's command of this name in /usr/sbin only starts the system's own instance.
        self.program = require("/usr/lib/rabbitmq/bin/rabbitmq-server")
        self.mapper_port, self.node_port = free_port(), free_port()

    def __enter__(self):
        self.mapper = subprocess.Popen([require("epmd"), "-address", "127.0.0.1", "-port", str(self.mapper_port)])
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self.mapper.kill()
        self.mapper.wait()

    @property
    def url(self):
        return f"amqp://guest:guest@127.0.0.1:{self.port}//"

    def installer(self):
        return ["true"]

    def command(self):
        node = "rabbit@127.0.0.1"
        ports = f"inet_dist_listen_min {self.node_port} inet_dist_listen_max {self.node_port}"
        own = {
            "CONF_ENV_FILE": "none",
            "CONFIG_FILE": self.folder / "none",
            "ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "MNESIA_BASE": self.folder / "data",
            "LOG_BASE": self.folder / "logs",
            "NODENAME": node,
            "USE_LONGNAME": "true",
            "NODE_IP_ADDRESS": "127.0.0.1",
            "NODE_PORT": self.port,
            "DIST_PORT": self.node_port,
            "SERVER_ADDITIONAL_ERL_ARGS": f"+S 1 +sbwt none -name {node} -kernel {ports}",
        }
        erlang = [
            "ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_EPMD_ADDRESS=127.0.0.1",
            f"ERL_EPMD_PORT={self.mapper_port}",
        ]
        return ["env", f"HOME={self.folder}", *erlang, *(f"RABBITMQ_{k}={v}" for k, v in own.items()), self.program]

    def answers(self):
        return accepts(self.port)


@pytest.fixture(scope="session")
def rabbitmq():
    with RabbitMq() as server:
        yield server
