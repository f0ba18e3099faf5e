"""A process that runs the triggers of one DAG file's deferred tasks, all on one event loop."""

import asyncio
import socket

from msgspec import msgpack

from tradewind.model.jobs import Job, NotStarted, Watch
from tradewind.runner.evaluation import Evaluation
from tradewind.runner.link import Link
from tradewind.runner.messages import Cancel, Perform, Report, Retire, ToProcess
from tradewind.runner.perform import find_dag
from tradewind.runner.triggers import TASK_STOPPED, watch


async def host(connection: socket.socket, first: Job, evaluation: Evaluation) -> None:
    """Returns when the supervisor says so or hangs up, which cancels whatever is still being watched."""
    watching: dict[str, asyncio.Task[None]] = {}
    stopping: set[asyncio.Task[None]] = set()
    finished = asyncio.Event()

    async def report(job: Job) -> None:
        assert isinstance(job.work, Watch)
        dag = find_dag(job, evaluation)
        link.send(Report(job.id, dag if isinstance(dag, NotStarted) else await watch(dag, job.work)))
        watching.pop(job.id, None)

    def received(message: ToProcess) -> None:
        if isinstance(message, Perform):
            watching[message.job.id] = asyncio.create_task(report(message.job))
        elif isinstance(message, Cancel) and message.job_id in watching:
            stopping.add(task := watching.pop(message.job_id))
            task.add_done_callback(stopping.discard)
            # Not at once: a task that has yet to take its first step would end without calling `on_kill`.
            task.get_loop().call_soon(task.cancel, TASK_STOPPED if message.for_good else None)
        elif isinstance(message, Retire):
            finished.set()

    link = Link(connection, msgpack.Decoder(ToProcess), received, finished.set)
    received(Perform(first))
    await finished.wait()
    await asyncio.gather(*stopping, return_exceptions=True)
