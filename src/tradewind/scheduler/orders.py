"""Turning committed decisions into jobs."""

import logging
from contextlib import suppress
from typing import Any

from msgspec import msgpack
from msgspec.structs import replace

from tradewind.engine.decisions import Start
from tradewind.engine.engine import Engine
from tradewind.loader.loader import Loader
from tradewind.model import naming
from tradewind.model.errors import UserError
from tradewind.model.jobs import Callback, Code, Died, Job, Launch, ManualSlot, NextSlot, NotStarted, Result
from tradewind.model.records import RETURN_KEY, Payload, TaskInstance
from tradewind.model.requests import INLINE_SIZE, GetItem, GetXComs, Request
from tradewind.model.spec import TaskSpec
from tradewind.service import requests
from tradewind.store import site
from tradewind.store.database import Db

log = logging.getLogger(__name__)

_MOST_ANSWERS = 4
_CALLBACKS_AT_ONCE = 8
_CALLBACK_TIMEOUT = 600


class JobMaker:
    def __init__(self, engine: Engine, loader: Loader, revision: int, question_timeout: float) -> None:
        self.revision = revision
        self.values_changed = revision
        self._engine = engine
        self._loader = loader
        self._question_timeout = question_timeout
        self._lists: dict[tuple[int, str], list[str] | None] = {}  # that this step's jobs are mapped over

    def starts(self, db: Db, starts: list[Start]) -> list[Job]:
        self._lists.clear()
        return [self._start(db, start) for start in starts]

    def _start(self, db: Db, start: Start) -> Job:
        work, spec = start.work, start.spec
        code = self.code(work.run.dag_id, start.not_before)
        if isinstance(work, Launch):
            log_name = naming.log_name(work.task, work.task.try_number)
            return Job(
                start.job_id,
                code,
                work,
                log_name,
                spec.execution_timeout,
                spec.run_as_user,
                self._answers(db, work, spec),
            )
        deferral = work.task.deferral
        assert deferral is not None
        with suppress(UserError):  # left sealed, they fail the trigger and not this step
            plain = db.store.cipher.open(deferral.trigger_kwargs, "A trigger's arguments").decode()
            work = replace(work, task=replace(work.task, deferral=replace(deferral, trigger_kwargs=plain)))
        return Job(start.job_id, code, work, "triggers.log")

    def question(self, job_id: str, question: NextSlot | ManualSlot) -> Job:
        code = self.code(question.dag_id, 0)
        return Job(job_id, code, question, "timetables.log", self._question_timeout)

    def callback(self, job_id: str, callback: Callback) -> Job:
        if callback.kind == "task_died" and callback.task:
            log_name = naming.log_name(callback.task, callback.task.try_number)
        else:
            log_name = f"{naming.log_folder(callback.run.pk)}/callbacks.log"
        return Job(job_id, self.code(callback.run.dag_id, self.revision), callback, log_name, _CALLBACK_TIMEOUT)

    def code(self, dag_id: str, not_before: int) -> Code:
        dag = self._engine.dag(dag_id)
        assert dag is not None
        file = self._loader.files.get(dag.path)
        digest, libraries = (file.digest, file.libraries) if file else (None, ())
        return Code(dag.path, digest, libraries, self.revision, not_before, self.values_changed)

    def _answers(self, db: Db, launch: Launch, spec: TaskSpec) -> dict[bytes, bytes]:
        """The values that the task takes as arguments, if they are few and small. Asking would cost it far more."""
        run, task = launch.run, launch.task
        likely: list[Request[Any]] = []
        if isinstance(spec.expand, str) and spec.mapped_group is None:
            likely.append(GetItem(spec.expand, task.map_index))
        for parent in spec.pulls if len(spec.pulls) <= _MOST_ANSWERS else ():
            index = None if spec.mapped_group is None else (task.map_index,)
            likely.append(GetXComs(run.dag_id, run.run_id, (parent,), RETURN_KEY, index))
        answers = {}
        for request in likely:
            with suppress(UserError):
                if len(reply := msgpack.encode(self._answer(db, request, task))) <= INLINE_SIZE:
                    answers[msgpack.encode(request)] = reply
        return answers

    def _answer(self, db: Db, request: Request[Any], task: TaskInstance) -> Any:
        if isinstance(request, GetItem):
            if (source := (task.run, request.task_id)) not in self._lists:
                self._lists[source] = requests.returned_items(db, *source)
            if request.position < len(items := self._lists[source] or ()):
                return Payload(items[request.position])
        return requests.answer(db, request, task)


class Outbox:
    """Callbacks that are due. Each stays in the store until its job has ended."""

    def __init__(self, db: Db, engine: Engine, under_way: set[str]) -> None:
        self._engine = engine
        stored = site.callbacks(db)
        self.sent = {job_id: each for job_id, each in stored.items() if job_id in under_way}
        self.waiting = {job_id: each for job_id, each in stored.items() if job_id not in under_way}
        self._resting: dict[str, Callback] = {}

    def take(self) -> dict[str, Callback]:
        """Those to send now. One whose file does not load waits until it does."""
        taken: dict[str, Callback] = {}
        for job_id, callback in self.waiting.items():
            if len(self.sent) + len(taken) >= _CALLBACKS_AT_ONCE:
                break
            if (dag := self._engine.dag(callback.run.dag_id)) and dag.present and not dag.broken:
                taken[job_id] = callback
        for job_id in taken:
            self.sent[job_id] = self.waiting.pop(job_id)
        return taken

    def ended(self, db: Db, job_id: str, result: Result) -> bool:
        """Returns whether the job was a callback."""
        callback = self.sent.pop(job_id, None)
        if callback and isinstance(result, NotStarted):
            self._resting[job_id] = callback
        elif callback:
            site.remove_callbacks(db, [job_id])
            if isinstance(result, Died):
                log.error("A callback of %s in %s failed: %s", callback.run.dag_id, callback.run.run_id, result.cause)
        return callback is not None

    def retry(self) -> None:
        self.waiting |= self._resting
        self._resting = {}
