"""The `tradewind` command: Airflow's sub-commands and flags, thin over `tradewind.service`."""

from tradewind.cli.app import main

__all__ = ["main"]
