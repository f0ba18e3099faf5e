"""Seeing jobs through, from finding them a process to their result: logs, timeouts, stops and deaths."""

from __future__ import annotations

import asyncio
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tradewind.model.jobs import Died, Fired, Job, Launch, NotStarted, Outcome, Result, fits
from tradewind.model.states import TaskState
from tradewind.runner.messages import Attach, Cancel, FromProcess, Hold, Perform, Report
from tradewind.runner.nursery import Nursery
from tradewind.runner.output import LogFile
from tradewind.runner.processes import Process

_AFTER_A_STOP = 30  # for the callbacks of a task that has already obeyed a stop
_CUT_OFF = "It was stopped because its worker has lost touch with the site"
_PAUSED = "It is paused until a scheduler on this host is known to lead, so that it cannot overlap a retry elsewhere."


@dataclass(slots=True)
class Workshop:
    """What jobs need of their supervisor."""

    config: Attach
    nursery: Nursery
    report: Callable[[str, Result], None]
    echo: Callable[[str, str], None]

    def log_of(self, job: Job) -> LogFile | None:
        if job.log is None:
            return None
        return LogFile(f"{self.config.log_folder}/{job.log}", partial(self.echo, job.id) if self.config.echo else None)


class Attempt:
    """A job that has a process to itself."""

    def __init__(self, workshop: Workshop, job: Job) -> None:
        self.job = job
        self.stopped_as: TaskState | None = None
        self._workshop = workshop
        self._log = workshop.log_of(job)
        self._process: Process | None = None
        self._held: Outcome | None = None
        self._interrupted: str | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._lease: list[asyncio.TimerHandle] = []
        self._paused = False
        self._over = False

    def begin(self, process: Process) -> None:
        if self._over:
            process.release()
            return
        job, self._process = self.job, process
        process.job_id, process.on_message, process.on_death = job.id, self._received, self._died
        process.link.send(Perform(job))
        if self._log:
            process.output.sink = self._log.write
            if isinstance(job.work, Launch):
                # The task is often woken on this very core, and would have to wait while the file is created.
                self._log.note(_heading(job.work), lazily=True)
                asyncio.get_running_loop().call_later(0.001, self._log.flush)
        if job.timeout is not None:
            cause = f"It took longer than its timeout of {job.timeout:g} s"
            self._after(job.timeout, partial(self._interrupt, signal.SIGUSR1, cause))

    def refuse(self, cause: str) -> None:
        self._finish(NotStarted(cause, file_differs=True))

    def keep_until(self, stop_at: float, kill_at: float) -> None:
        """Unless this is called again, it is dead before the site gives it up, whatever becomes of the caller."""
        self._end_lease()
        loop, now = asyncio.get_running_loop(), time.monotonic()
        self._lease = [loop.call_later(stop_at - now, self._cut_off), loop.call_later(kill_at - now, self._kill)]

    def _cut_off(self) -> None:
        if self._process is None:
            self._finish(NotStarted(f"{_CUT_OFF}."))
        elif not self._interrupted and not self._held:
            self._interrupt(signal.SIGTERM, _CUT_OFF)

    def _kill(self) -> None:
        if self._process:
            self._process.kill()

    def _end_lease(self) -> None:
        for timer in self._lease:
            timer.cancel()

    def set_paused(self, paused: bool) -> None:
        if paused == self._paused or not isinstance(self.job.work, Launch):
            return
        if self._process is None:
            self._finish(NotStarted(f"{_CUT_OFF}."))
            return
        self._paused = paused
        self._process.set_paused(paused)
        if self._log:
            self._process.output.drain()
            self._log.note(_PAUSED if paused else "It carries on.", "WARNING")

    def stop(self, state: TaskState | None) -> None:
        self.stopped_as = state
        if self._process is None:
            self._finish(NotStarted("It was stopped before it began."))
        elif self._paused and state is None:  # its retry may have begun, so not even `on_kill` may run
            self._interrupted = "It was given up while it was paused"
            self._process.kill()
        elif not self._interrupted:
            cause = f"It was stopped because it is now {state}" if state else "It was stopped"
            self._interrupt(signal.SIGTERM, cause)

    def _interrupt(self, number: int, cause: str) -> None:
        """Raise an exception in it, and kill it if that does not end it soon."""
        assert self._process is not None
        self._interrupted = cause
        if self._log:
            self._process.output.drain()
            self._log.note(f"{cause}.", "WARNING")
        self._process.signal(number)
        self._after(self._workshop.config.kill_grace, self._process.kill)

    def _after(self, seconds: float | None, action: Callable[[], None] = lambda: None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, action)

    def _received(self, message: FromProcess) -> None:
        assert self._process is not None
        if isinstance(message, Hold) and fits(self.job.work, message.outcome):
            self._held = message.outcome
            self._after(_AFTER_A_STOP if self._interrupted else self._workshop.config.overtime, self._process.kill)
        elif isinstance(message, Report) and fits(self.job.work, message.result):
            if self._interrupted or message.interrupted:
                self._process.kill()
            self._process.output.flush()
            self._finish(message.result)
            self._process.release()  # after the result is on its way, as the next task waits for that
        else:
            self._interrupted = "Its process sent a message that does not fit its job"
            self._process.kill()
            self._process.on_message = lambda _: None  # nor is anything after it to be believed

    def _died(self, cause: str) -> None:
        assert self._process is not None
        if self._held:
            if self._log:
                self._log.note(f"A callback or a thread did not finish. The task's result stands. {cause}", "ERROR")
            self._finish(self._held)
        elif self._process.link.unread and not self._interrupted:
            self._finish(NotStarted(cause))
        else:
            self._finish(Died(f"{self._interrupted}, and had to be killed." if self._interrupted else cause))

    def _finish(self, result: Result) -> None:
        if self._over:
            return
        self._over = True
        self._after(None)
        if self._lease:
            self._end_lease()
        if self._paused and self._process:  # its result was already on its way
            self._process.set_paused(False)
        if self._log:
            if isinstance(result, Died):
                self._log.note(result.cause, "ERROR")
            elif isinstance(result, Outcome):
                self._log.note(f"Ended in {self.stopped_as or result.state}.")
            elif isinstance(result, NotStarted):
                self._log.note(f"It did not start: {result.cause}", "WARNING")
            self._log.close()
        self._workshop.report(self.job.id, result)


class TriggerHost:
    """The watches that share one process. Any of them may block it or crash it, but nothing else."""

    def __init__(
        self, workshop: Workshop, jobs: list[Job], rehost: Callable[[list[Job]], object], *, suspected: bool
    ) -> None:
        self.job = job = jobs[0]
        self.jobs = {each.id: each for each in jobs}
        self._workshop = workshop
        self._rehost = rehost
        self._sole_suspect = suspected and len(jobs) == 1
        self._log = workshop.log_of(job)
        self._process: Process | None = None
        self._stopped_early: list[Job] = []  # their triggers' `on_kill` is still due

    def add(self, job: Job) -> None:
        self.jobs[job.id] = job
        if self._process:
            self._process.link.send(Perform(job))

    def cancel(self, job_id: str, *, for_good: bool) -> None:
        if self._process:
            self._process.link.send(Cancel(job_id, for_good))
        elif for_good and job_id in self.jobs:
            self._stopped_early.append(self.jobs[job_id])
        self._finish(job_id, NotStarted("It was stopped."))

    def begin(self, process: Process) -> None:
        self._process = process
        process.on_message, process.on_death = self._received, self._died
        process.output.sink = self._log.write if self._log else None
        for job in (*self.jobs.values(), *self._stopped_early):
            process.link.send(Perform(job))
        for job in self._stopped_early:
            process.link.send(Cancel(job.id, for_good=True))
        self._close_if_idle()

    def refuse(self, cause: str) -> None:
        for job_id in list(self.jobs):
            self._finish(job_id, NotStarted(cause, file_differs=True))

    def _received(self, message: FromProcess) -> None:
        if isinstance(message, Report) and fits(self.job.work, message.result):
            self._finish(message.job_id, message.result)

    def _died(self, cause: str) -> None:
        """Nothing says which trigger did it, so they run again in halves, until one crashes a process of its own."""
        if self._sole_suspect:
            self._finish(self.job.id, Fired(error=f"The trigger crashed. {cause}"))
        jobs, self.jobs = list(self.jobs.values()), {}
        for half in filter(None, (jobs[::2], jobs[1::2])):
            self._rehost(half)
        self._close_if_idle()

    def _finish(self, job_id: str, result: Result) -> None:
        if self.jobs.pop(job_id, None):
            self._close_if_idle()
            self._workshop.report(job_id, result)

    def _close_if_idle(self) -> None:
        if not self.jobs and self._process:
            self._process.dismiss(self._workshop.config.kill_grace)
            if self._log:
                self._log.close()


def _heading(launch: Launch) -> str:
    task, run = launch.task, launch.run
    verb = "Resuming" if task.deferral or task.reschedules else "Starting"
    name = task.task_id if task.map_index < 0 else f"{task.task_id}[{task.map_index}]"
    tries = max(task.max_tries + 1, task.try_number)
    return f"{verb} {name} of {run.dag_id} in run {run.run_id}, try {task.try_number} of {tries}."
