"""Logging helpers for operators, hooks and triggers."""

import io
import logging
import re
from typing import Any


class LoggingMixin:
    """Gives an object `self.log`, named after its class."""

    _log_config_logger_name: str | None = None
    _logger_name: str | None = None

    def __init__(self, context: Any = None) -> None:
        if context is not None:
            set_context(self.log, context)

    @classmethod
    def logger(cls) -> logging.Logger:
        return _logger(cls, cls)

    @property
    def log(self) -> logging.Logger:
        """Kept off the instance unless a subclass assigns it, so that copying and pickling meet no logger."""
        assigned: logging.Logger | None = self.__dict__.get("_log")
        return assigned or _logger(type(self), self)

    @log.setter
    def log(self, logger: logging.Logger) -> None:
        self._log = logger


def _logger(cls: type, source: LoggingMixin | type[LoggingMixin]) -> logging.Logger:
    own = f"{cls.__module__}.{cls.__name__}" if source._logger_name is None else source._logger_name
    return logging.getLogger(".".join(filter(None, (source._log_config_logger_name, own))))


def set_context(logger: logging.Logger, value: Any) -> None:
    """Tell the handlers that take a context which task the logger now writes for."""
    for handler in logger.handlers:
        if hasattr(handler, "set_context"):
            handler.set_context(value)
    if logger.propagate and logger.parent:
        set_context(logger.parent, value)


def remove_escape_codes(text: str) -> str:
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", text)


class StreamLogWriter(io.TextIOBase):
    """A text stream that logs each line written to it, for `contextlib.redirect_stdout`."""

    def __init__(self, logger: logging.Logger, level: int) -> None:
        self.logger = logger
        self.level = level
        self._unfinished = ""

    def write(self, message: str, /) -> int:
        *lines, self._unfinished = (self._unfinished + message).split("\n")
        for line in lines:
            self.logger.log(self.level, remove_escape_codes(line))
        return len(message)

    def flush(self) -> None:
        if self._unfinished:
            self.write("\n")
