"""Errors that a person can act on. Interfaces show their message and no traceback."""


class UserError(Exception):
    """The message names the thing, the cause and what to do."""


class NotFoundError(UserError):
    """The DAG, run, task or other thing that was named does not exist."""


class ConflictError(UserError):
    """The thing exists already, or its state forbids the operation."""


def missing_extra(what: str, extra: str, error: ImportError) -> UserError:
    return UserError(f"{what} cannot be used: {error}. In Tradewind's folder, run: pip install '.[{extra}]'")
