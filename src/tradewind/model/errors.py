"""Errors that a person can act on. Interfaces show their message and no traceback."""


class UserError(Exception):
    """The message names the thing, the cause and what to do."""


class NotFoundError(UserError):
    """The DAG, run, task or other thing that was named does not exist."""


class ConflictError(UserError):
    """The thing exists already, or its state forbids the operation."""
