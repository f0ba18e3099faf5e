"""Airflow's names for Tradewind's things. `table.txt` says which is which."""

from tradewind.compat.hook import install

__all__ = ["install"]
