"""Finds, evaluates and watches DAG files. The evaluating is done by jobs, never in this process."""
