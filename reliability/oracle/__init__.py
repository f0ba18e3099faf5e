"""Random DAGs, run on real Airflow and on Tradewind, and compared."""
