"""The task that does nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tradewind.sdk.operator import BaseOperator

if TYPE_CHECKING:
    from tradewind.sdk.context import Context


class EmptyOperator(BaseOperator):
    """Joins or fans out dependencies. Unless it has callbacks or outlets, it succeeds without a process."""

    ui_color = "#e8f7e4"
    inherits_from_empty_operator = True

    def execute(self, context: Context) -> Any:
        return None
