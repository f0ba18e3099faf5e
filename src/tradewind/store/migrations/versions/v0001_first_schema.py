"""The first schema. A new store is made from `tables` directly; later migrations start from this."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "tw_asset_consumer",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("dag_id", sa.String(250), nullable=False),
        sa.Column("key", sa.String(700), nullable=False),
        sa.Column("asset", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tw_asset_consumer_by_dag", "tw_asset_consumer", ["dag_id"])
    op.create_index("tw_asset_consumer_by_key", "tw_asset_consumer", ["key"])
    op.create_table(
        "tw_asset_delivery",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("dag_id", sa.String(250), nullable=False),
        sa.Column("event", sa.BigInteger(), nullable=False),
        sa.Column("asset", sa.Text(), nullable=False),
        sa.Column("run", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tw_asset_delivery_by_run", "tw_asset_delivery", ["run", "dag_id"])
    op.create_table(
        "tw_asset_event",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.String(700), nullable=False),
        sa.Column("uri", sa.String(700), nullable=False),
        sa.Column("extra", sa.Text(), nullable=False),
        sa.Column("aliases", sa.Text(), nullable=False),
        sa.Column("timestamp", sa.DateTime(), nullable=False),
        sa.Column("source_dag_id", sa.String(250)),
        sa.Column("source_run_id", sa.String(250)),
        sa.Column("source_task_id", sa.String(250)),
        sa.Column("source_map_index", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_asset_event_by_name", "tw_asset_event", ["name"])
    op.create_index("tw_asset_event_by_uri", "tw_asset_event", ["uri"])
    op.create_table(
        "tw_audit",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("when", sa.DateTime(), nullable=False),
        sa.Column("owner", sa.String(250), nullable=False),
        sa.Column("event", sa.String(250), nullable=False),
        sa.Column("dag_id", sa.String(250)),
        sa.Column("run_id", sa.String(250)),
        sa.Column("task_id", sa.String(250)),
        sa.Column("extra", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_audit_by_dag", "tw_audit", ["dag_id"])
    op.create_index("tw_audit_by_time", "tw_audit", ["when"])
    op.create_table(
        "tw_backfill",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("dag_id", sa.String(250), nullable=False),
        sa.Column("from_date", sa.DateTime(), nullable=False),
        sa.Column("to_date", sa.DateTime(), nullable=False),
        sa.Column("max_active_runs", sa.Integer()),
        sa.Column("backwards", sa.Boolean(), nullable=False),
        sa.Column("reprocess", sa.String(32), nullable=False),
        sa.Column("conf", sa.Text()),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_backfill_by_dag", "tw_backfill", ["dag_id"])
    op.create_table(
        "tw_chunk",
        sa.Column("blob", sa.String(64), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", sa.String(250), nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("blob", "number"),
    )
    op.create_index("tw_chunk_by_owner", "tw_chunk", ["run", "task_id", "map_index"])
    op.create_table(
        "tw_connection",
        sa.Column("conn_id", sa.String(250), nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("conn_id"),
    )
    op.create_table(
        "tw_dag",
        sa.Column("dag_id", sa.String(250), nullable=False),
        sa.Column("path", sa.String(700), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("outline", sa.Text(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("present", sa.Boolean(), nullable=False),
        sa.Column("broken", sa.Boolean(), nullable=False),
        sa.Column("last", sa.Text()),
        sa.Column("next", sa.Text()),
        sa.PrimaryKeyConstraint("dag_id"),
    )
    op.create_index("tw_dag_by_path", "tw_dag", ["path"])
    op.create_table(
        "tw_dag_grant",
        sa.Column("dag_id", sa.String(250), nullable=False),
        sa.Column("role", sa.String(250), nullable=False),
        sa.Column("permissions", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("dag_id", "role"),
    )
    op.create_index("tw_dag_grant_by_role", "tw_dag_grant", ["role"])
    op.create_table(
        "tw_file",
        sa.Column("path", sa.String(700), nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("reads", sa.Text(), nullable=False),
        sa.Column("setting", sa.String(64), nullable=False),
        sa.Column("libraries", sa.Text(), nullable=False),
        sa.Column("dag_ids", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("loaded_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("path"),
    )
    op.create_table(
        "tw_inbox",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("notice", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tw_login",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("user", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("name", sa.String(250)),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest", name="tw_login_by_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("tw_login_by_expiry", "tw_login", ["expires_at"])
    op.create_table(
        "tw_outbox",
        sa.Column("id", sa.String(64), nullable=False),
        sa.Column("callback", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tw_past_try",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", sa.String(250), nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("max_tries", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("pool", sa.String(250), nullable=False),
        sa.Column("launch", sa.String(64)),
        sa.Column("worker", sa.String(250)),
        sa.Column("queued_at", sa.DateTime()),
        sa.Column("start_date", sa.DateTime()),
        sa.Column("end_date", sa.DateTime()),
        sa.Column("wake_at", sa.DateTime()),
        sa.Column("reschedules", sa.Integer(), nullable=False),
        sa.Column("deferral", sa.Text()),
        sa.Column("map_length", sa.Integer()),
        sa.Column("skips", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("map_label", sa.Text()),
        sa.Column("rendered", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index", "try_number"),
    )
    op.create_table(
        "tw_pool",
        sa.Column("name", sa.String(250), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("description", sa.Text()),
        sa.Column("include_deferred", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tw_role",
        sa.Column("key", sa.String(250), nullable=False),
        sa.Column("name", sa.String(250), nullable=False),
        sa.Column("permissions", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "tw_run",
        sa.Column("pk", SERIAL, nullable=False),
        sa.Column("dag_id", sa.String(250), nullable=False),
        sa.Column("run_id", sa.String(250), nullable=False),
        sa.Column("run_type", sa.String(32), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("logical_date", sa.DateTime()),
        sa.Column("data_interval_start", sa.DateTime()),
        sa.Column("data_interval_end", sa.DateTime()),
        sa.Column("run_after", sa.DateTime(), nullable=False),
        sa.Column("queued_at", sa.DateTime(), nullable=False),
        sa.Column("start_date", sa.DateTime()),
        sa.Column("end_date", sa.DateTime()),
        sa.Column("conf", sa.Text(), nullable=False),
        sa.Column("clear_number", sa.Integer(), nullable=False),
        sa.Column("triggered_by", sa.String(250)),
        sa.Column("note", sa.Text()),
        sa.Column("backfill", sa.BigInteger()),
        sa.Column("only_tasks", sa.Text()),
        sa.Column("ignore_past", sa.Boolean(), nullable=False),
        sa.Column("ends_as", sa.String(32)),
        sa.Column("missed_deadlines", sa.Text(), nullable=False),
        sa.Column("date", sa.DateTime(), nullable=False),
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
    op.create_index("tw_run_by_start", "tw_run", ["dag_id", "start_date"])
    op.create_index("tw_run_by_state", "tw_run", ["state", "dag_id", "date"])
    op.create_table(
        "tw_site",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("idle_revisions", sa.BigInteger(), nullable=False),
        sa.Column("generation", sa.BigInteger(), nullable=False),
        sa.Column("leader", sa.Text()),
        sa.Column("heartbeat", sa.DateTime()),
        sa.Column("access_stamp", sa.String(64)),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tw_source",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "tw_task",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", sa.String(250), nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("max_tries", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("pool", sa.String(250), nullable=False),
        sa.Column("launch", sa.String(64)),
        sa.Column("worker", sa.String(250)),
        sa.Column("queued_at", sa.DateTime()),
        sa.Column("start_date", sa.DateTime()),
        sa.Column("end_date", sa.DateTime()),
        sa.Column("wake_at", sa.DateTime()),
        sa.Column("reschedules", sa.Integer(), nullable=False),
        sa.Column("deferral", sa.Text()),
        sa.Column("map_length", sa.Integer()),
        sa.Column("skips", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("map_label", sa.Text()),
        sa.Column("rendered", sa.Text()),
        sa.Column("note", sa.Text()),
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
        sa.Column("key", sa.String(250), nullable=False),
        sa.Column("username", sa.String(250), nullable=False),
        sa.Column("email", sa.String(250), nullable=False),
        sa.Column("first_name", sa.String(250), nullable=False),
        sa.Column("last_name", sa.String(250), nullable=False),
        sa.Column("roles", sa.Text(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("password_hash", sa.Text()),
        sa.Column("subject", sa.String(700)),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("changed_at", sa.DateTime(), nullable=False),
        sa.Column("last_login", sa.DateTime()),
        sa.Column("login_count", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key", name="tw_user_by_key"),
        sa.UniqueConstraint("subject", name="tw_user_by_subject"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tw_variable",
        sa.Column("key", sa.String(250), nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("description", sa.Text()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "tw_version",
        sa.Column("dag_id", sa.String(250), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("identity", sa.String(64), nullable=False),
        sa.Column("source", sa.String(64), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("dag_id", "number"),
    )
    op.create_table(
        "tw_xcom",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("task_id", sa.String(250), nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(250), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("timestamp", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("run", "task_id", "key", "map_index"),
    )
