"""Moving from Airflow, and back."""
