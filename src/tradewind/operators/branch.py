"""Tasks that choose which of their children run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.skipping import SkipMixin

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

Choice = str | Iterable[str] | None


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Context, branches_to_execute: Choice) -> Choice:
        """Follow these tasks, or the first tasks of these groups, and skip the other children."""
        self.skip_all_except(context["ti"], branches_to_execute)
        return branches_to_execute


class BaseBranchOperator(BaseOperator, BranchMixIn):
    """Subclasses say in `choose_branch` which children to follow."""

    def choose_branch(self, context: Context) -> Choice:
        raise NotImplementedError(f"{type(self).__name__} must define choose_branch(self, context).")

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, self.choose_branch(context))


class ConditionBranchOperator(BaseBranchOperator):
    """Follows one of two sets of children."""

    def __init__(self, *, follow_task_ids_if_true: Choice, follow_task_ids_if_false: Choice, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false

    def holds(self, context: Context) -> bool:
        raise NotImplementedError

    def choose_branch(self, context: Context) -> Choice:
        return self.follow_task_ids_if_true if self.holds(context) else self.follow_task_ids_if_false
