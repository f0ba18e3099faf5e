"""Every setting that Tradewind honours. Start-up reports changes to any of Airflow's other settings as ignored."""

import sys
from typing import NamedTuple

Name = tuple[str, str]  # section, key


class Key(NamedTuple):
    section: str
    key: str
    default: str | None  # None where the DAG's dialect decides
    also: tuple[Name, ...] = ()  # what other versions of Airflow call it
    placeholders: tuple[str, ...] = ()  # what Airflow generates to name a part of its own, which counts as not set

    @property
    def names(self) -> tuple[Name, ...]:
        return ((self.section, self.key), *self.also)


_KEYS = (
    # Places.
    Key("core", "dags_folder", "{TRADEWIND_HOME}/dags"),
    Key("core", "plugins_folder", "{TRADEWIND_HOME}/plugins"),
    Key("logging", "base_log_folder", "{TRADEWIND_HOME}/logs", (("core", "base_log_folder"),)),
    Key(
        "database",
        "sql_alchemy_conn",
        "sqlite:///{TRADEWIND_HOME}/.tradewind/tradewind.db",
        (("core", "sql_alchemy_conn"),),
        placeholders=("sqlite:///{AIRFLOW_HOME}/airflow.db", "sqlite:///$AIRFLOW_HOME/airflow.db"),
    ),
    Key("api", "base_url", "http://localhost:8080", (("webserver", "base_url"),)),
    Key("api", "maximum_page_limit", "100"),
    # The server.
    Key("api", "host", "127.0.0.1", (("webserver", "web_server_host"),)),
    Key("api", "port", "8080", (("webserver", "web_server_port"),)),
    Key("api", "ssl_cert", "", (("webserver", "web_server_ssl_cert"),)),
    Key("api", "ssl_key", "", (("webserver", "web_server_ssl_key"),)),
    Key("api", "max_body_megabytes", "10"),
    Key("api", "auth_backends", "", (("api", "auth_backend"),), placeholders=("airflow.api.auth.backend.session",)),
    Key("api", "access_control_allow_origins", "", (("api", "access_control_allow_origin"),)),
    Key("api", "access_control_allow_origin_regex", ""),
    Key("api", "access_control_allow_methods", ""),
    Key("api", "access_control_allow_headers", ""),
    Key("api_auth", "jwt_expiration_time", "86400"),
    Key("webserver", "session_lifetime_minutes", "43200", (("fab", "session_lifetime_minutes"),)),
    Key("webserver", "cookie_secure", "False", (("fab", "cookie_secure"),)),
    Key("webserver", "default_ui_timezone", ""),
    Key("webserver", "enable_proxy_fix", "False", (("fab", "enable_proxy_fix"),)),
    *(
        Key("webserver", f"proxy_fix_x_{header}", "1", (("fab", f"proxy_fix_x_{header}"),))
        for header in ("for", "proto", "host", "prefix")
    ),
    # Single sign-on.
    Key("oidc", "issuer", ""),
    Key("oidc", "client_id", ""),
    Key("oidc", "client_secret", ""),
    Key("oidc", "scopes", "openid profile email"),
    Key("oidc", "username_claim", "preferred_username"),
    Key("oidc", "groups_claim", "groups"),
    Key("oidc", "roles_mapping", "{}"),
    Key("oidc", "default_role", ""),
    # Running tasks.
    Key("core", "executor", "LocalExecutor"),
    Key("core", "parallelism", "32"),
    Key("core", "default_pool_task_slot_count", "128", (("core", "non_pooled_task_slot_count"),)),
    Key("core", "killed_task_cleanup_time", "5"),
    # Airflow 2 does not count callbacks in its 20 s, so that would cut short some that it lets finish.
    Key("core", "task_success_overtime", "60", placeholders=("20", "20.0")),
    # macOS's system frameworks do not survive a fork.
    Key("core", "execute_tasks_new_python_interpreter", str(sys.platform == "darwin")),
    Key("core", "max_map_length", "100000"),
    Key("core", "max_templated_field_length", "4096"),
    Key("core", "dag_run_conf_overrides_params", "True"),
    Key("scheduler", "allowed_run_id_pattern", "^[A-Za-z0-9_.~:+-]+$"),
    Key(
        "core",
        "xcom_backend",
        "",
        placeholders=("airflow.models.xcom.BaseXCom", "airflow.sdk.execution_time.xcom.BaseXCom"),
    ),
    Key("logging", "logging_level", "INFO", (("core", "logging_level"),)),
    Key("logging", "remote_logging", "False", (("core", "remote_logging"),)),
    Key("logging", "remote_base_log_folder", "", (("core", "remote_base_log_folder"),)),
    Key("logging", "remote_log_conn_id", "", (("core", "remote_log_conn_id"),)),
    # Remote workers.
    Key("core", "execution_api_server_url", ""),
    Key("scheduler", "task_instance_heartbeat_timeout", "25", (("scheduler", "scheduler_zombie_task_threshold"),)),
    Key("celery", "broker_url", "redis://redis:6379/0"),
    Key("celery", "result_backend", ""),
    Key("celery", "worker_concurrency", "16"),
    Key("celery", "worker_autoscale", ""),
    Key("celery", "worker_prefetch_multiplier", "1"),
    Key("celery", "worker_enable_remote_control", "True"),
    Key("celery", "task_acks_late", "True"),
    Key("celery", "ssl_active", "False"),
    *(Key("celery", f"ssl_{name}", "") for name in ("key", "cert", "cacert")),
    Key("dask", "cluster_address", "127.0.0.1:8786"),
    *(Key("dask", f"tls_{name}", "") for name in ("key", "cert", "ca")),
    *(
        Key("kubernetes_executor", key, default, (("kubernetes", key),))
        for key, default in {
            "in_cluster": "True",
            "config_file": "",
            "cluster_context": "",
            "verify_ssl": "True",
            "ssl_ca_cert": "",
            "enable_tcp_keepalive": "True",
            "namespace": "default",
            "multi_namespace_mode_namespace_list": "",
            "pod_template_file": "",
            "worker_container_repository": "",
            "worker_container_tag": "",
            "delete_worker_pods": "True",
            "delete_worker_pods_on_failure": "False",
            "worker_pods_pending_timeout": "600",
            "worker_pod_pending_fatal_container_state_reasons": (
                "CreateContainerConfigError,CreateContainerError,ErrImagePull,ImagePullBackOff,ErrImageNeverPull,"
                "ImageInspectError,InvalidImageName"
            ),
        }.items()
    ),
    # Loading DAG files.
    Key("core", "airflow_dialect", ""),
    Key("core", "load_examples", "False"),
    Key("core", "dagbag_import_timeout", "30"),
    Key("core", "dag_discovery_safe_mode", "True"),
    Key("core", "dag_ignore_file_syntax", None),
    Key("dag_processor", "min_file_process_interval", "30", (("scheduler", "min_file_process_interval"),)),
    Key("dag_processor", "refresh_interval", "30", (("scheduler", "dag_dir_list_interval"),)),
    # Defaults for DAGs.
    Key("core", "default_timezone", "utc"),
    Key("core", "dags_are_paused_at_creation", "True"),
    Key("core", "max_active_tasks_per_dag", "16", (("core", "dag_concurrency"),)),
    Key("core", "max_active_runs_per_dag", "16"),
    Key("core", "max_consecutive_failed_dag_runs_per_dag", "0"),
    Key("core", "check_slas", "True"),
    Key("scheduler", "catchup_by_default", None),
    Key("scheduler", "create_cron_data_intervals", None),
    Key("scheduler", "create_delta_data_intervals", None),
    # Defaults for tasks.
    Key("core", "default_task_retries", "0"),
    Key("core", "default_task_retry_delay", "300"),
    Key("core", "max_task_retry_delay", "86400"),
    Key("core", "default_task_weight_rule", "downstream"),
    Key("core", "default_task_execution_timeout", ""),
    Key("core", "default_impersonation", ""),
    Key("scheduler", "ignore_first_depends_on_past_by_default", "True"),
    Key("operators", "default_owner", "airflow"),
    Key("operators", "default_queue", "default", (("celery", "default_queue"),)),
    Key("operators", "default_deferrable", "False"),
    Key("operators", "allow_illegal_arguments", "False"),
    Key("email", "default_email_on_failure", "True"),
    Key("email", "default_email_on_retry", "True"),
    Key("sensors", "default_timeout", "604800"),
    # Email that tasks send.
    Key("email", "email_backend", "airflow.utils.email.send_email_smtp"),
    Key("email", "email_conn_id", "smtp_default"),
    Key("email", "from_email", ""),
    Key("email", "subject_template", ""),
    Key("email", "html_content_template", ""),
    Key("email", "ssl_context", "default"),
    Key("smtp", "smtp_host", "localhost"),
    Key("smtp", "smtp_port", "25"),
    Key("smtp", "smtp_starttls", "True"),
    Key("smtp", "smtp_ssl", "False"),
    Key("smtp", "smtp_user", ""),
    Key("smtp", "smtp_password", ""),
    Key("smtp", "smtp_mail_from", "airflow@example.com"),
    Key("smtp", "smtp_timeout", "30"),
    Key("smtp", "smtp_retry_limit", "5"),
    # Alerts and upkeep.
    Key("alerts", "urls", ""),
    Key("alerts", "group_seconds", "30"),
    Key("alerts", "late_seconds", "900"),
    Key("alerts", "slow_factor", "3"),
    Key("alerts", "slow_seconds", "300"),
    Key("alerts", "down_seconds", "60"),
    Key("alerts", "heartbeat_url", ""),
    Key("alerts", "heartbeat_seconds", "60"),
    Key("retention", "history_days", "0"),
    Key("retention", "log_days", "0"),
    Key("logging", "json_logs", "False"),
    # Secrets.
    Key("core", "fernet_key", ""),
    Key("core", "hide_sensitive_var_conn_fields", "True", (("admin", "hide_sensitive_variable_fields"),)),
    Key("core", "sensitive_var_conn_names", "", (("admin", "sensitive_variable_fields"),)),
    Key("logging", "min_length_masked_secret", "5"),
    Key("secrets", "backend", ""),
    Key("secrets", "backend_kwargs", ""),
    Key("workers", "secrets_backend", ""),
    Key("workers", "secrets_backend_kwargs", ""),
)

KEYS: dict[Name, Key] = {name: key for key in _KEYS for name in key.names}

_SECRET_ENDINGS = (
    "_args",
    "_auth",
    "_conn",
    "_conn_async",
    "_dsn",
    "_key",
    "_kwargs",
    "apikey",
    "broker_url",
    "heartbeat_url",
    "passphrase",
    "passwd",
    "password",
    "result_backend",
    "secret",
    "token",
)


def is_secret(key: str) -> bool:
    """Whether listings hide the value, judging by its key."""
    key = key.removesuffix("_cmd")
    return key == "urls" or key.endswith(_SECRET_ENDINGS)
