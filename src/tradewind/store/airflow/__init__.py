"""Reading Airflow's own database. Nothing here writes to it."""
