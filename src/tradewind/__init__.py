"""Tradewind: a workflow orchestrator that runs Apache Airflow DAG files unchanged."""
