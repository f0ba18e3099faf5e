"""Gives a real Airflow its secrets and users, in one process. It runs in Airflow's own interpreter."""

import sys

from airflow import __version__
from airflow.__main__ import main


def cli(line, *more):
    sys.argv = ["airflow", *line.split(), *more]
    main()


cli("connections add warehouse --conn-uri postgres://etl:p%C3%A4ss@db:5433/shop?sslmode=require")
cli("variables set region Zürich")
cli("pools set narrow 3 Three --include-deferred")
if __version__.startswith("2"):
    cli("roles create Analyst")
    cli("roles add-perms Analyst -a can_read -r DAGs")
    cli("users create -u ada -r Analyst -f Ada -l L -e ada@example.com -p", "correct horse")
