"""A DAG is paused once max_consecutive_failed_dag_runs of its runs have failed in a row."""

from kit import dag, day, fail, py

with dag("runs_auto_pause.main", max_consecutive_failed_dag_runs=2):
    py("work", lambda logical_date: None if logical_date == day(2) else fail())

ROUNDS = [
    ["unpause main", "trigger main 1"],
    ["trigger main 2"],
    ["trigger main 3"],
    ["trigger main 4"],
    ["trigger main 5"],
]
