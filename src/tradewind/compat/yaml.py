"""`airflow.utils.yaml`."""

from yaml import FullLoader, YAMLError, dump, safe_dump, safe_load, safe_load_all

__all__ = ["FullLoader", "YAMLError", "dump", "safe_dump", "safe_load", "safe_load_all"]
