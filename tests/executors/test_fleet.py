"""The scheduler's watch on the worker API."""

import asyncio
import socket
import ssl
from unittest import mock

from tradewind.scheduler.fleet import Fleet


def test_certificates_are_loaded_once_however_often_the_api_is_probed(site):
    async def main():
        fleet = Fleet(site.store, lambda: None)
        for _ in range(3):
            missed = fleet.api_missed
            fleet.probe()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
            assert fleet.api_missed > missed

    with socket.socket() as deaf, mock.patch("ssl.create_default_context", wraps=ssl.create_default_context) as loading:
        deaf.bind(("127.0.0.1", 0))
        site.configure(core__execution_api_server_url=f"https://127.0.0.1:{deaf.getsockname()[1]}/execution")
        asyncio.run(main())
    assert loading.call_count == 1
