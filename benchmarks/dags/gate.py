"""A trigger of a user's own. It is in a module apart, as Airflow imports triggers by name."""

import asyncio

from airflow.triggers.base import BaseTrigger, TriggerEvent
from stamps import released


class GateTrigger(BaseTrigger):
    def serialize(self):
        return "gate.GateTrigger", {}

    async def run(self):
        while not released():
            await asyncio.sleep(1)
        yield TriggerEvent(True)
