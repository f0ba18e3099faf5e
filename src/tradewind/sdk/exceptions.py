"""The exceptions that DAG code raises and catches, under Airflow's names."""

from __future__ import annotations

from collections.abc import Sized
from datetime import datetime, timedelta
from enum import Enum
from typing import Any, NamedTuple

from tradewind.settings.errors import AirflowConfigException as AirflowConfigException


class AirflowException(Exception):
    status_code = 500


# What a task raises to choose its outcome, and what is raised inside it.


class AirflowSkipException(AirflowException):
    """Ends the task as skipped."""


class AirflowFailException(AirflowException):
    """Fails the task without a retry."""


class AirflowSensorTimeout(AirflowException):
    """A sensor ran out of time. It is not retried."""


class AirflowRescheduleException(AirflowException):
    """Frees the task's slot, and runs it again at `reschedule_date` without using up a try."""

    def __init__(self, reschedule_date: datetime) -> None:
        super().__init__(reschedule_date)
        self.reschedule_date = reschedule_date


class AirflowTaskTimeout(BaseException):
    """Raised inside a task whose time is up. `except Exception` does not swallow it."""


class AirflowTaskTerminated(BaseException):
    """Raised inside a task that is being stopped. `except Exception` does not swallow it."""


class TaskDeferred(BaseException):
    """Ends the task's process until `trigger` fires, and then calls the operator's `method_name`."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger = trigger
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout

    def __repr__(self) -> str:
        return f"<TaskDeferred trigger={self.trigger} method={self.method_name}>"


class TaskDeferralError(AirflowException):
    """The trigger of a deferred task failed."""


class TaskDeferralTimeout(TaskDeferralError):
    """The trigger of a deferred task did not fire in time."""


class DownstreamTasksSkipped(AirflowException):
    """Ends the task in success and skips these tasks."""

    def __init__(self, *, tasks: list[str]) -> None:
        if not all(isinstance(task, str) for task in tasks):
            raise TypeError(f"DownstreamTasksSkipped takes task ids, without map indexes, and got {tasks!r}.")
        super().__init__()
        self.tasks = tasks


# Things that do not exist.


class AirflowNotFoundException(AirflowException):
    status_code = 404


class DagNotFound(AirflowNotFoundException): ...


class DagCodeNotFound(AirflowNotFoundException): ...


class DagVersionNotFound(AirflowNotFoundException): ...


class DagRunNotFound(AirflowNotFoundException): ...


class TaskNotFound(AirflowNotFoundException): ...


class NodeNotFound(TaskNotFound, KeyError): ...


class TaskInstanceNotFound(AirflowNotFoundException): ...


class PoolNotFound(AirflowNotFoundException): ...


class XComNotFound(AirflowException):
    def __init__(self, dag_id: str, task_id: str, key: str) -> None:
        super().__init__(dag_id, task_id, key)
        self.dag_id = dag_id
        self.task_id = task_id
        self.key = key

    def __str__(self) -> str:
        return f"Task {self.task_id!r} of DAG {self.dag_id!r} pushed no XCom with the key {self.key!r}"


class ErrorType(Enum):
    CONNECTION_NOT_FOUND = "CONNECTION_NOT_FOUND"
    VARIABLE_NOT_FOUND = "VARIABLE_NOT_FOUND"
    XCOM_NOT_FOUND = "XCOM_NOT_FOUND"
    ASSET_NOT_FOUND = "ASSET_NOT_FOUND"
    DAGRUN_ALREADY_EXISTS = "DAGRUN_ALREADY_EXISTS"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    GENERIC_ERROR = "GENERIC_ERROR"
    API_SERVER_ERROR = "API_SERVER_ERROR"


class ErrorResponse(NamedTuple):
    error: ErrorType = ErrorType.GENERIC_ERROR
    detail: dict[str, Any] | None = None


class AirflowRuntimeError(Exception):
    """How dialect 3 reports that the site could not answer. Callers look at `error.error`."""

    def __init__(self, error: ErrorResponse) -> None:
        super().__init__(error)
        self.error = error

    def __str__(self) -> str:
        return f"{self.error.error.value}: {self.error.detail}"


# Faults in a DAG's definition.


class AirflowDagCycleException(AirflowException): ...


class AirflowDagInconsistent(AirflowException): ...


class AirflowTimetableInvalid(AirflowException): ...


class DuplicateTaskIdFound(AirflowException): ...


class ParamValidationError(AirflowException, ValueError): ...


class FailFastDagInvalidTriggerRule(AirflowException): ...


FailStopDagInvalidTriggerRule = FailFastDagInvalidTriggerRule


class AirflowDagDuplicatedIdException(AirflowException):
    def __init__(self, dag_id: str, incoming: str, existing: str) -> None:
        super().__init__(dag_id, incoming, existing)
        self.dag_id = dag_id
        self.incoming = incoming
        self.existing = existing

    def __str__(self) -> str:
        return f"DAG {self.dag_id!r} is defined in {self.existing} and again in {self.incoming}; rename one of them"


class TaskAlreadyInTaskGroup(AirflowException):
    def __init__(self, task_id: str, existing_group_id: str | None, new_group_id: str | None) -> None:
        super().__init__(task_id, existing_group_id, new_group_id)
        self.task_id = task_id
        self.existing_group_id = existing_group_id
        self.new_group_id = new_group_id

    def __str__(self) -> str:
        place = "the DAG itself" if self.existing_group_id is None else f"the group {self.existing_group_id!r}"
        return f"Task {self.task_id!r} cannot join the group {self.new_group_id!r}: it already belongs to {place}"


class AirflowClusterPolicyViolation(AirflowException):
    """Raised by a cluster policy to refuse a DAG file."""


class AirflowClusterPolicySkipDag(AirflowException):
    """Raised by a cluster policy to leave a DAG out without an error."""


class AirflowClusterPolicyError(AirflowException):
    """A cluster policy itself failed."""


# Faults in mapping.


class NotMapped(Exception): ...


class UnmappableOperator(AirflowException): ...


class XComForMappingNotPushed(AirflowException, TypeError):
    def __str__(self) -> str:
        return "Other tasks expand over this task's output, but it returned nothing; return a list or a dict"


class UnmappableXComTypePushed(AirflowException, TypeError):
    def __init__(self, value: Any, *values: Any) -> None:
        super().__init__(value, *values)

    def __str__(self) -> str:
        kind = " of ".join(type(value).__qualname__ for value in self.args)
        return f"Tasks cannot expand over a value of type {kind}; return a list or a dict"


class UnmappableXComLengthPushed(AirflowException):
    def __init__(self, value: Sized, max_length: int) -> None:
        super().__init__(value, max_length)
        self.value = value
        self.max_length = max_length

    def __str__(self) -> str:
        return f"Tasks cannot expand over {len(self.value)} items: [core] max_map_length is {self.max_length}"


# Refused requests.


class AirflowBadRequest(AirflowException):
    status_code = 400


class DagFileExists(AirflowBadRequest): ...


class DagRunAlreadyExists(AirflowBadRequest):
    def __init__(self, dag_run: Any, execution_date: datetime | None = None, run_id: str | None = None) -> None:
        super().__init__(dag_run, execution_date, run_id)
        self.dag_run = dag_run
        self.execution_date = execution_date
        self.run_id = run_id or dag_run.run_id

    def __str__(self) -> str:
        return f"DAG {self.dag_run.dag_id!r} already has the run {self.run_id!r}"


class AirflowSecretsBackendAccessDenied(PermissionError):
    """Raised by a secrets backend to stop the lookup from going on to the next place."""


class ConnectionNotUnique(AirflowException): ...


class VariableNotUnique(AirflowException): ...


class AirflowUnsupportedFileTypeException(AirflowException): ...


class FileSyntaxError(NamedTuple):
    line_no: int | None
    message: str


class AirflowFileParseException(AirflowException):
    def __init__(self, msg: str, file_path: str, parse_errors: list[FileSyntaxError]) -> None:
        super().__init__(msg, file_path, parse_errors)
        self.msg = msg
        self.file_path = file_path
        self.parse_errors = parse_errors

    def __str__(self) -> str:
        faults = [f"line {line}: {message}" if line else message for line, message in self.parse_errors]
        return f"{self.file_path}: {'; '.join([self.msg, *faults])}"


# Tradewind does not raise these, but providers and users' code import, raise and catch them.


class AirflowOptionalProviderFeatureException(AirflowException): ...


class AirflowInactiveAssetInInletOrOutletException(AirflowFailException): ...


class AirflowClearRunningTaskException(AirflowException): ...


class AirflowInternalRuntimeError(BaseException): ...


class AirflowWebServerTimeout(AirflowException): ...


class BackfillUnfinished(AirflowException): ...


class DagConcurrencyLimitReached(AirflowException): ...


class DagRunTypeNotAllowed(AirflowException): ...


class DeserializationError(Exception): ...


class DeserializingResultError(ValueError): ...


class InvalidStatsNameException(AirflowException): ...


class NoAvailablePoolSlot(AirflowException): ...


class PodMutationHookException(AirflowException): ...


class PodReconciliationError(AirflowException): ...


class SerializationError(AirflowException): ...


class TaskAlreadyRunningError(AirflowException): ...


class TaskConcurrencyLimitReached(AirflowException): ...


class UnknownExecutorException(ValueError): ...


class AirflowProviderDeprecationWarning(DeprecationWarning):
    deprecated_provider_since: str | None = None


class RemovedInAirflow3Warning(DeprecationWarning):
    deprecated_since: str | None = None


class RemovedInAirflow4Warning(DeprecationWarning):
    deprecated_since: str | None = None
