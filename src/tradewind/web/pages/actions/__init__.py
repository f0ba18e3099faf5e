"""What people do to DAGs, runs and task instances. `dialog.py` says how an action works."""

from tradewind.web.pages.actions import backfills, dags, runs, tasks
from tradewind.web.pages.actions.dialog import router

__all__ = ["backfills", "dags", "router", "runs", "tasks"]
