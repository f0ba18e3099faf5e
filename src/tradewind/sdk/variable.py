"""Named values that a site keeps for its DAGs."""

import json
import logging
import os
from contextlib import suppress
from typing import Any

from tradewind.model.requests import DeleteVariable, ListVariables, SetVariable
from tradewind.sdk import site
from tradewind.sdk.callables import in_thread
from tradewind.sdk.exceptions import AirflowRuntimeError, ErrorResponse, ErrorType
from tradewind.sdk.secrets import VAR_ENV_PREFIX, find_variable
from tradewind.sdk.sensitive import mask_secret

log = logging.getLogger(__name__)

_REQUIRED: Any = object()


class Variable:
    """Takes the arguments of every version of Airflow. A `session` is accepted, and there is none to use."""

    def __init__(self, key: str, val: Any = None, description: str | None = None, *, value: Any = None) -> None:
        self.key = key
        self.val = self.value = value if val is None else val
        self.description = description

    @classmethod
    def get(
        cls, key: str, default_var: Any = _REQUIRED, deserialize_json: bool = False, *, default: Any = _REQUIRED
    ) -> Any:
        text = find_variable(key)
        if text is None:
            default = default_var if default is _REQUIRED else default
            if default is _REQUIRED:
                raise cls._missing(key)
            return default
        _hide(key, text)
        if not deserialize_json or not isinstance(text, str):
            return text
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise json.JSONDecodeError(f"The Variable {key!r} is not JSON: {error.msg}", text, error.pos) from None

    @classmethod
    def set(
        cls, key: str, value: Any, description: Any = None, serialize_json: bool = False, session: Any = None
    ) -> None:
        if isinstance(description, bool):  # Airflow 1.10 had serialize_json in this place
            description, serialize_json = None, description
        text = json.dumps(value, indent=2) if serialize_json else str(value)
        _hide(key, text)
        if (variable := VAR_ENV_PREFIX + key.upper()) in os.environ:
            log.warning(
                "The Variable %r is stored, but %s will be read instead for as long as it is set", key, variable
            )
        site.ask(SetVariable(key, text, description))

    @classmethod
    def setdefault(cls, key: str, default: Any, description: Any = None, deserialize_json: bool = False) -> Any:
        """The value, which is first set to `default` if there is none."""
        if isinstance(description, bool):  # Airflow 1.10 had deserialize_json in this place
            description, deserialize_json = None, description
        if (value := cls.get(key, None, deserialize_json)) is not None:
            return value
        if default is None:
            raise ValueError(f"Variable.setdefault({key!r}) needs a default other than None")
        cls.set(key, default, description, deserialize_json)
        return default

    @classmethod
    def update(cls, key: str, value: Any, serialize_json: bool = False, session: Any = None) -> None:
        """Change a Variable that exists."""
        cls.get(key)
        cls.set(key, value, serialize_json=serialize_json)

    @classmethod
    def delete(cls, key: str, session: Any = None) -> int:
        """Returns how many were deleted."""
        return int(site.ask(DeleteVariable(key)))

    @classmethod
    def keys(cls, prefix: str | None = None) -> list[str]:
        return [key for key in site.ask(ListVariables()) if key.startswith(prefix or "")]

    @classmethod
    async def aget(cls, *args: Any, **kwargs: Any) -> Any:
        return await in_thread(cls.get, *args, **kwargs)

    @classmethod
    async def aset(cls, *args: Any, **kwargs: Any) -> None:
        await in_thread(cls.set, *args, **kwargs)

    @classmethod
    async def adelete(cls, key: str) -> None:
        await in_thread(cls.delete, key)

    @classmethod
    def _missing(cls, key: str) -> Exception:
        return KeyError(f"Variable {key} does not exist. {_remedy(key)}")


class SdkVariable(Variable):
    """`airflow.sdk.Variable`, which differs in what it raises for a missing key."""

    @classmethod
    def _missing(cls, key: str) -> Exception:
        return AirflowRuntimeError(ErrorResponse(ErrorType.VARIABLE_NOT_FOUND, {"key": key, "message": _remedy(key)}))


def _remedy(key: str) -> str:
    return f"Add it with `tradewind variables set`, or set {VAR_ENV_PREFIX}{key.upper()}."


def _hide(key: str, text: Any) -> None:
    mask_secret(text, key)
    if isinstance(text, str) and text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            mask_secret(json.loads(text), key)
