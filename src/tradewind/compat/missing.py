"""Saying what a name under `airflow` is, when Tradewind does not have it."""

import re
from difflib import get_close_matches

from tradewind.compat.hook import PLUGIN_PACKAGES, public_names
from tradewind.compat.table import MODULES, contents
from tradewind.sdk import plugins, providers

# Patterns for a whole path. The names in `airflow.sdk` itself do import, from `sdk.unsupported`.
FEATURES = {
    "Airflow 3's asset partitions": r"Partition|partition_mappers",
    "Airflow 3's asset watchers": r"DirectoryFileDeleteTrigger",
    "Airflow 3's asset sensors": r"standard\.sensors\.asset$",
    "Airflow 3's state stores": r"sdk\.state$|NEVER_EXPIRE|[Rr]esumable|StateStore",
    "Airflow 3's loops": r"\.loop$",
    "Airflow 3's human-approval tasks": r"\.hitl$|HITL",
    "Airflow 3's retry policies": r"retry_policy",
    "Airflow 3's tasks in other languages": r"\.stub$|coordinators?$",
    "Airflow's listeners": r"\.listeners?$",
    "Airflow's custom priority strategies": r"priority_strategy",
    "Airflow's web server and its extensions": r"^airflow\.(www|www_rbac|api_fastapi|api_connexion|auth)\b",
}

# Patterns for a module that moved out of Airflow's own packages. The first match counts.
MOVED = {
    "google": r"gcp|gcs(?!_to_s3)|bigquery|^data(flow|proc|store|pipeline)|mlengine|pubsub|gdrive",
    "apache-hive": r"hive|metastore",
    "amazon": r"s3|^aws|^ecs|^emr|redshift|sagemaker|dynamodb|^sns",
    "microsoft-azure": r"azure|adls|wasb",
    "microsoft-mssql": r"mssql",
    "microsoft-winrm": r"winrm",
    "cncf-kubernetes": r"kubernetes",
    "common-sql": r"^(sql(_\w+)?|dbapi(_hook)?|\w*check_operator|generic_transfer)$",
    "apache-hdfs": r"hdfs",
    "atlassian-jira": r"jira",
    "apache-{}": r"^(cassandra|druid|pig|pinot|spark)",
    "{}": (
        r"^(celery|cloudant|databricks|datadog|dingding|discord|docker|ftp|grpc|hashicorp|http|imap|jdbc|jenkins|mongo"
        r"|mysql|openfaas|opsgenie|oracle|pagerduty|papermill|postgres|presto|redis|salesforce|samba|segment|sendgrid"
        r"|sftp|slack|snowflake|sqlite|ssh|vertica|zendesk)"
    ),
}
# The providers in these have names of two words.
FAMILIES = ("apache", "atlassian", "cncf", "common", "dbt", "microsoft")
FORMER_HOMES = re.compile(r"airflow(\.contrib)?(\.(operators|hooks|sensors|secrets))?|airflow\.contrib\.utils")


def explain(path: str) -> str:
    package, _, name = path.rpartition(".")
    for feature, pattern in FEATURES.items():
        if re.search(pattern, path):
            return f"{path} belongs to {feature}, which Tradewind does not support yet."
    if provider := _provider(package, name):
        return providers.lacking(path, provider)
    if package in PLUGIN_PACKAGES and (broken := plugins.errors()):
        faults = "; ".join(f"{origin} ({error})" for origin, error in broken.items())
        return f"Tradewind has no {name!r} in {package}. It may be in a plugin that did not load: {faults}"
    guess = _guess(package, name)
    home, _, module = package.rpartition(".")
    if FORMER_HOMES.fullmatch(home) and (provider := _provider(home, module)):  # only a part of it is built in
        return providers.lacking(path, provider) + (f" Or did you mean {guess}?" if guess else "")
    return f"Tradewind has no {name!r} in {package}. " + (
        f"Did you mean {guess}?"
        if guess
        else "It may be one of Airflow's internals, or come from a plugin that is not in the plugins folder."
    )


def _provider(package: str, name: str) -> str | None:
    if package.startswith("airflow.providers") and not package.startswith("airflow.providers.standard"):
        words = [*package.split(".")[2:], name]
        return "-".join(words[: 2 if words[0] in FAMILIES else 1]).replace("_", "-")
    if FORMER_HOMES.fullmatch(package):
        for provider, pattern in MOVED.items():
            if match := re.search(pattern, name.lower()):
                return provider.format(match[0])
    return None


def _guess(package: str, name: str) -> str | None:
    """The same name in another module, or else a similar one in this."""
    if homes := [path for path in MODULES if name in contents(path).names]:
        return f"{homes[0]}.{name}"
    children = [path.rpartition(".")[2] for path in MODULES if path.rpartition(".")[0] == package]
    similar = get_close_matches(name, [*children, *public_names(package)], n=1, cutoff=0.75)
    return f"{package}.{similar[0]}" if similar else None
