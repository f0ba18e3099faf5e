"""The first schema. A new store is made from `tables` directly; later migrations start from this."""

import sqlalchemy as sa
from alembic import op

from tradewind.store.columns import Instant, Text

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "tw_alert",
        sa.Column("destination", Text(64), nullable=False),
        sa.Column("key", Text(64), nullable=False),
        sa.Column("kind", Text(32), nullable=False),
        sa.Column("title", Text(), nullable=False),
        sa.Column("text", Text(), nullable=False),
        sa.Column("created_at", Instant(), nullable=False),
        sa.Column("held_until", Instant(), nullable=False),
        sa.Column("sent", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("destination", "key"),
    )
    op.create_table(
        "tw_asset_consumer",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("key", Text(), nullable=False),
        sa.Column("asset", Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tw_asset_consumer_by_dag", "tw_asset_consumer", ["dag_id"])
    op.create_index("tw_asset_consumer_by_key", "tw_asset_consumer", ["key"], mysql_length=250, postgresql_using="hash")
    op.create_table(
        "tw_asset_delivery",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("event", sa.BigInteger(), nullable=False),
        sa.Column("asset", Text(), nullable=False),
        sa.Column("run", sa.BigInteger()),
        sa.Column("airflow_id", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tw_asset_delivery_by_event", "tw_asset_delivery", ["event"])
    op.create_index("tw_asset_delivery_by_run", "tw_asset_delivery", ["run", "dag_id"])
    op.create_table(
        "tw_asset_event",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", Text(), nullable=False),
        sa.Column("uri", Text(), nullable=False),
        sa.Column("extra", Text(), nullable=False),
        sa.Column("aliases", Text(), nullable=False),
        sa.Column("timestamp", Instant(), nullable=False),
        sa.Column("source_dag_id", Text(250)),
        sa.Column("source_run_id", Text(250)),
        sa.Column("source_task_id", Text(250)),
        sa.Column("source_map_index", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_asset_event_by_name", "tw_asset_event", ["name"], mysql_length=250, postgresql_using="hash")
    op.create_index("tw_asset_event_by_uri", "tw_asset_event", ["uri"], mysql_length=250, postgresql_using="hash")
    op.create_table(
        "tw_audit",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("when", Instant(), nullable=False),
        sa.Column("owner", Text(), nullable=False),
        sa.Column("event", Text(250), nullable=False),
        sa.Column("dag_id", Text()),
        sa.Column("run_id", Text()),
        sa.Column("task_id", Text()),
        sa.Column("extra", Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_audit_by_dag", "tw_audit", ["dag_id"], mysql_length=250)
    op.create_index("tw_audit_by_time", "tw_audit", ["when"])
    op.create_table(
        "tw_backfill",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("from_date", Instant(), nullable=False),
        sa.Column("to_date", Instant(), nullable=False),
        sa.Column("max_active_runs", sa.BigInteger()),
        sa.Column("backwards", sa.Boolean(), nullable=False),
        sa.Column("reprocess", Text(32), nullable=False),
        sa.Column("conf", Text()),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("created_at", Instant(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_backfill_by_dag", "tw_backfill", ["dag_id"])
    op.create_table(
        "tw_chunk",
        sa.Column("blob", Text(64), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", Text(250), nullable=False),
        sa.Column("map_index", sa.BigInteger(), nullable=False),
        sa.Column("text", Text(), nullable=False),
        sa.PrimaryKeyConstraint("blob", "number"),
    )
    op.create_index("tw_chunk_by_owner", "tw_chunk", ["run", "task_id", "map_index"])
    op.create_table(
        "tw_connection",
        sa.Column("conn_id", Text(250), nullable=False),
        sa.Column("sealed", Text(), nullable=False),
        sa.PrimaryKeyConstraint("conn_id"),
    )
    op.create_table(
        "tw_dag",
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("path", Text(700), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("outline", Text(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("pause_reason", Text()),
        sa.Column("present", sa.Boolean(), nullable=False),
        sa.Column("withdrawn_at", Instant()),
        sa.Column("broken", sa.Boolean(), nullable=False),
        sa.Column("last", Text()),
        sa.Column("next", Text()),
        sa.Column("display_name", Text(), nullable=False),
        sa.Column("is_subdag", sa.Boolean(), nullable=False),
        sa.Column("awaits_assets", sa.Boolean(), nullable=False),
        sa.Column("next_start", Instant()),
        sa.Column("next_run_after", Instant()),
        sa.PrimaryKeyConstraint("dag_id"),
    )
    op.create_index("tw_dag_by_path", "tw_dag", ["path"])
    op.create_table(
        "tw_dag_grant",
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("role", Text(250), nullable=False),
        sa.Column("permissions", Text(), nullable=False),
        sa.PrimaryKeyConstraint("dag_id", "role"),
    )
    op.create_index("tw_dag_grant_by_role", "tw_dag_grant", ["role"])
    op.create_table(
        "tw_file",
        sa.Column("path", Text(700), nullable=False),
        sa.Column("digest", Text(64), nullable=False),
        sa.Column("reads", Text(), nullable=False),
        sa.Column("setting", Text(64), nullable=False),
        sa.Column("libraries", Text(), nullable=False),
        sa.Column("dag_ids", Text(), nullable=False),
        sa.Column("error", Text()),
        sa.Column("loaded_at", Instant(), nullable=False),
        sa.PrimaryKeyConstraint("path"),
    )
    op.create_table(
        "tw_imported",
        sa.Column("kind", Text(32), nullable=False),
        sa.Column("name", Text(250), nullable=False),
        sa.Column("there", Text(64), nullable=False),
        sa.Column("here", Text(64), nullable=False),
        sa.PrimaryKeyConstraint("kind", "name"),
    )
    op.create_table(
        "tw_inbox",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("notice", Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tw_label",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("kind", Text(32), nullable=False),
        sa.Column("name", Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tw_label_by_dag", "tw_label", ["dag_id", "kind"])
    op.create_table(
        "tw_launch",
        sa.Column("id", Text(64), nullable=False),
        sa.Column("executor", Text(250), nullable=False),
        sa.Column("lease", sa.Double(), nullable=False),
        sa.Column("worker", Text(250)),
        sa.Column("claimed_at", Instant()),
        sa.Column("beats", sa.BigInteger(), nullable=False),
        sa.Column("log", Text(250), nullable=False),
        sa.Column("log_start", sa.BigInteger(), nullable=False),
        sa.Column("result", Text()),
        sa.Column("job", Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tw_login",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("digest", Text(64), nullable=False),
        sa.Column("user", sa.BigInteger(), nullable=False),
        sa.Column("kind", Text(32), nullable=False),
        sa.Column("name", Text(250)),
        sa.Column("created_at", Instant(), nullable=False),
        sa.Column("expires_at", Instant(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest", name="tw_login_by_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_login_by_expiry", "tw_login", ["expires_at"])
    op.create_table(
        "tw_outbox",
        sa.Column("id", Text(64), nullable=False),
        sa.Column("callback", Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tw_past_try",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", Text(250), nullable=False),
        sa.Column("map_index", sa.BigInteger(), nullable=False),
        sa.Column("state", Text(32), nullable=False),
        sa.Column("try_number", sa.BigInteger(), nullable=False),
        sa.Column("max_tries", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("pool", Text(), nullable=False),
        sa.Column("launch", Text(64)),
        sa.Column("worker", Text()),
        sa.Column("queued_at", Instant()),
        sa.Column("start_date", Instant()),
        sa.Column("end_date", Instant()),
        sa.Column("wake_at", Instant()),
        sa.Column("reschedules", sa.BigInteger(), nullable=False),
        sa.Column("deferral", Text()),
        sa.Column("map_length", sa.BigInteger()),
        sa.Column("skips", Text()),
        sa.Column("error", Text()),
        sa.Column("map_label", Text()),
        sa.Column("rendered", Text()),
        sa.Column("links", Text()),
        sa.Column("note", Text()),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index", "try_number"),
    )
    op.create_table(
        "tw_pool",
        sa.Column("name", Text(250), nullable=False),
        sa.Column("slots", sa.BigInteger(), nullable=False),
        sa.Column("description", Text()),
        sa.Column("include_deferred", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tw_role",
        sa.Column("key", Text(250), nullable=False),
        sa.Column("name", Text(250), nullable=False),
        sa.Column("permissions", Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "tw_run",
        sa.Column("pk", SERIAL, nullable=False),
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("run_id", Text(250), nullable=False),
        sa.Column("run_type", Text(32), nullable=False),
        sa.Column("state", Text(32), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("logical_date", Instant()),
        sa.Column("data_interval_start", Instant()),
        sa.Column("data_interval_end", Instant()),
        sa.Column("run_after", Instant(), nullable=False),
        sa.Column("queued_at", Instant(), nullable=False),
        sa.Column("start_date", Instant()),
        sa.Column("end_date", Instant()),
        sa.Column("conf", Text(), nullable=False),
        sa.Column("clear_number", sa.BigInteger(), nullable=False),
        sa.Column("triggered_by", Text()),
        sa.Column("note", Text()),
        sa.Column("backfill", sa.BigInteger()),
        sa.Column("only_tasks", Text()),
        sa.Column("ignore_past", sa.Boolean(), nullable=False),
        sa.Column("ends_as", Text(32)),
        sa.Column("missed_deadlines", Text(), nullable=False),
        sa.Column("date", Instant(), nullable=False),
        sa.Column("airflow_stamp", Text(64)),
        sa.PrimaryKeyConstraint("pk"),
        sa.UniqueConstraint("dag_id", "logical_date", name="tw_run_by_logical_date"),
        sa.UniqueConstraint("dag_id", "run_id", name="tw_run_by_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_run_by_backfill", "tw_run", ["backfill", "state"])
    op.create_index("tw_run_by_dag", "tw_run", ["dag_id", "pk"])
    op.create_index("tw_run_by_date", "tw_run", ["dag_id", "date"])
    op.create_index("tw_run_by_date_alone", "tw_run", ["date"])
    op.create_index("tw_run_by_run_after", "tw_run", ["dag_id", "run_after"])
    op.create_index("tw_run_by_start", "tw_run", ["dag_id", "start_date"], postgresql_ops={"start_date": "NULLS FIRST"})
    op.create_index("tw_run_by_state", "tw_run", ["state", "dag_id", "date"])
    op.create_table(
        "tw_site",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("idle_revisions", sa.BigInteger(), nullable=False),
        sa.Column("outside_revisions", sa.BigInteger(), nullable=False),
        sa.Column("generation", sa.BigInteger(), nullable=False),
        sa.Column("leader", Text()),
        sa.Column("heartbeat", Instant()),
        sa.Column("access_stamp", Text(64)),
        sa.Column("key_proof", Text()),
        sa.Column("key_origin", Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tw_source",
        sa.Column("digest", Text(64), nullable=False),
        sa.Column("text", Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "tw_task",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", Text(250), nullable=False),
        sa.Column("map_index", sa.BigInteger(), nullable=False),
        sa.Column("state", Text(32), nullable=False),
        sa.Column("try_number", sa.BigInteger(), nullable=False),
        sa.Column("max_tries", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("pool", Text(), nullable=False),
        sa.Column("launch", Text(64)),
        sa.Column("worker", Text()),
        sa.Column("queued_at", Instant()),
        sa.Column("start_date", Instant()),
        sa.Column("end_date", Instant()),
        sa.Column("wake_at", Instant()),
        sa.Column("reschedules", sa.BigInteger(), nullable=False),
        sa.Column("deferral", Text()),
        sa.Column("map_length", sa.BigInteger()),
        sa.Column("skips", Text()),
        sa.Column("error", Text()),
        sa.Column("map_label", Text()),
        sa.Column("rendered", Text()),
        sa.Column("links", Text()),
        sa.Column("note", Text()),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "tw_task_by_launch",
        "tw_task",
        ["launch"],
        sqlite_where=sa.text("launch IS NOT NULL"),
        postgresql_where=sa.text("launch IS NOT NULL"),
    )
    op.create_table(
        "tw_user",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("key", Text(250), nullable=False),
        sa.Column("username", Text(250), nullable=False),
        sa.Column("email", Text(250), nullable=False),
        sa.Column("first_name", Text(250), nullable=False),
        sa.Column("last_name", Text(250), nullable=False),
        sa.Column("roles", Text(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("password_hash", Text()),
        sa.Column("subject", Text(700)),
        sa.Column("created_at", Instant(), nullable=False),
        sa.Column("changed_at", Instant(), nullable=False),
        sa.Column("last_login", Instant()),
        sa.Column("login_count", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key", name="tw_user_by_key"),
        sa.UniqueConstraint("subject", name="tw_user_by_subject"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tw_variable",
        sa.Column("key", Text(250), nullable=False),
        sa.Column("sealed", Text(), nullable=False),
        sa.Column("description", Text()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "tw_version",
        sa.Column("dag_id", Text(250), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("identity", Text(64), nullable=False),
        sa.Column("source", Text(64), nullable=False),
        sa.Column("spec", Text(), nullable=False),
        sa.Column("created_at", Instant(), nullable=False),
        sa.PrimaryKeyConstraint("dag_id", "number"),
    )
    op.create_table(
        "tw_xcom",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", Text(250), nullable=False),
        sa.Column("map_index", sa.BigInteger(), nullable=False),
        sa.Column("key", Text(250), nullable=False),
        sa.Column("value", Text(), nullable=False),
        sa.Column("timestamp", Instant(), nullable=False),
        sa.PrimaryKeyConstraint("run", "task_id", "key", "map_index"),
    )
