"""What a DAG file imports."""
