import logging
import sys
import time

from tradewind import settings


def log_to_stdout() -> None:
    """Make `logging` write Airflow's kind of line to where `print` goes."""
    formatter = logging.Formatter("[%(asctime)s] %(levelname)s - %(message)s")
    formatter.converter = time.gmtime
    formatter.default_time_format, formatter.default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=settings.current().logging_level)
