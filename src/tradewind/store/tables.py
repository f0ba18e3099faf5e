"""The schema. Every name starts with `tw_`, so that it can share a database with Airflow."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    UniqueConstraint,
    text,
)
from sqlalchemy.types import TypeEngine

from tradewind.model.access import LoginKind, Permission
from tradewind.model.jobs import Callback, Job, LoadError
from tradewind.model.notices import Notice
from tradewind.model.reads import Reads
from tradewind.model.records import Deferral, Leader, Payload
from tradewind.model.schedules import Interval, Slot
from tradewind.model.spec import AssetRef, DagSpec
from tradewind.model.states import RunState, RunType, TaskState
from tradewind.store.columns import Choice, Instant, Json, Name, Serial, Text

metadata = MetaData()

MAX_PATH = 700
Digest = Text(64)
FilePath = Text(MAX_PATH)
Names = Json(tuple[str, ...])


def _required(name: str, kind: TypeEngine[Any] | type[TypeEngine[Any]]) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _lookup(name: str, column: str) -> Index:
    """For finding text of any length, which an ordinary index on a server cannot hold."""
    return Index(name, column, mysql_length=250, postgresql_using="hash")


def _instance_key() -> list[Column[Any]]:
    return [_required("run", BigInteger), _required("task_id", Name), _required("map_index", BigInteger)]


# One row. Every writer updates it first, which puts all writes in one order.
site = Table(
    "tw_site",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    _required("revision", BigInteger),
    _required("idle_revisions", BigInteger),  # those that were only a heartbeat, and so change no page
    _required("outside_revisions", BigInteger),  # those that were not the scheduler's
    _required("generation", BigInteger),
    Column("leader", Json(Leader)),
    Column("heartbeat", Instant),
    Column("access_stamp", Digest),  # changes whenever a server must forget who may do what
    Column("key_proof", Text),  # something that was encrypted with the site's key
    Column("key_origin", Text),
)

inbox = Table("tw_inbox", metadata, Column("id", Serial, primary_key=True), _required("notice", Json(Notice)))

outbox = Table("tw_outbox", metadata, Column("id", Digest, primary_key=True), _required("callback", Json(Callback)))

alert = Table(
    "tw_alert",
    metadata,
    _required("destination", Digest),  # a digest of its URL, which is a secret
    _required("key", Digest),
    _required("kind", Text(32)),
    _required("title", Text),
    _required("text", Text),
    _required("created_at", Instant),
    _required("held_until", Instant),
    _required("sent", Boolean),
    PrimaryKeyConstraint("destination", "key"),
)

launch = Table(
    "tw_launch",
    metadata,
    Column("id", Digest, primary_key=True),
    _required("executor", Name),
    _required("lease", Double),
    Column("worker", Name),
    Column("claimed_at", Instant),
    _required("beats", BigInteger),
    _required("log", Name),
    _required("log_start", BigInteger),
    Column("result", Text),
    _required("job", Json(Job)),
)

file = Table(
    "tw_file",
    metadata,
    Column("path", FilePath, primary_key=True),
    _required("digest", Digest),
    _required("reads", Json(Reads)),
    _required("setting", Digest),
    _required("libraries", Names),
    _required("dag_ids", Names),
    Column("error", Json(LoadError)),
    _required("loaded_at", Instant),
)

source = Table("tw_source", metadata, Column("digest", Digest, primary_key=True), _required("text", Text))

dag = Table(
    "tw_dag",
    metadata,
    Column("dag_id", Name, primary_key=True),
    _required("path", FilePath),
    _required("version", BigInteger),
    _required("outline", Json(DagSpec)),  # the spec without its tasks, for lists
    _required("paused", Boolean),
    Column("pause_reason", Text),
    _required("present", Boolean),
    Column("withdrawn_at", Instant),  # when it last ceased to be present
    _required("broken", Boolean),
    Column("last", Json(Interval)),
    Column("next", Json(Slot)),
    # What lists filter and sort by, from `outline` and `next`: each database reads JSON differently.
    _required("display_name", Text),
    _required("is_subdag", Boolean),
    _required("awaits_assets", Boolean),
    Column("next_start", Instant),
    Column("next_run_after", Instant),
    Index("tw_dag_by_path", "path"),
)

# A DAG's tags and owners.
label = Table(
    "tw_label",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("dag_id", Name),
    _required("kind", Text(32)),
    _required("name", Text),
    Index("tw_label_by_dag", "dag_id", "kind"),
)

version = Table(
    "tw_version",
    metadata,
    _required("dag_id", Name),
    _required("number", BigInteger),
    _required("identity", Digest),
    _required("source", Digest),
    _required("spec", Json(DagSpec)),
    _required("created_at", Instant),
    PrimaryKeyConstraint("dag_id", "number"),
)

run = Table(
    "tw_run",
    metadata,
    Column("pk", Serial, primary_key=True),
    _required("dag_id", Name),
    _required("run_id", Name),
    _required("run_type", Choice(RunType)),
    _required("state", Choice(RunState)),
    _required("version", BigInteger),
    Column("logical_date", Instant),
    Column("data_interval_start", Instant),
    Column("data_interval_end", Instant),
    _required("run_after", Instant),
    _required("queued_at", Instant),
    Column("start_date", Instant),
    Column("end_date", Instant),
    _required("conf", Text),
    _required("clear_number", BigInteger),
    Column("triggered_by", Text),
    Column("note", Text),
    Column("backfill", BigInteger),
    Column("only_tasks", Names),
    _required("ignore_past", Boolean),
    Column("ends_as", Choice(RunState)),
    _required("missed_deadlines", Names),
    _required("date", Instant),  # `Run.date`, so that one index orders a DAG's runs
    Column("airflow_stamp", Digest),  # how it stood when it was imported from Airflow, or handed back
    UniqueConstraint("dag_id", "run_id", name="tw_run_by_id"),
    UniqueConstraint("dag_id", "logical_date", name="tw_run_by_logical_date"),
    Index("tw_run_by_dag", "dag_id", "pk"),
    Index("tw_run_by_date", "dag_id", "date"),
    Index("tw_run_by_start", "dag_id", "start_date", postgresql_ops={"start_date": "NULLS FIRST"}),
    Index("tw_run_by_run_after", "dag_id", "run_after"),
    Index("tw_run_by_date_alone", "date"),
    Index("tw_run_by_state", "state", "dag_id", "date"),
    Index("tw_run_by_backfill", "backfill", "state"),
    sqlite_autoincrement=True,
)


def _instance_columns() -> list[Column[Any]]:
    return [
        *_instance_key(),
        _required("state", Choice(TaskState)),
        _required("try_number", BigInteger),
        _required("max_tries", BigInteger),
        _required("version", BigInteger),
        _required("pool", Text),
        Column("launch", Digest),
        Column("worker", Text),
        Column("queued_at", Instant),
        Column("start_date", Instant),
        Column("end_date", Instant),
        Column("wake_at", Instant),
        _required("reschedules", BigInteger),
        Column("deferral", Json(Deferral)),
        Column("map_length", BigInteger),
        Column("skips", Names),
        Column("error", Text),
        Column("map_label", Text),
        Column("rendered", Text),
        Column("links", Json(dict[str, str])),
        Column("note", Text),
    ]


_launched = text("launch IS NOT NULL")

task = Table(
    "tw_task",
    metadata,
    *_instance_columns(),
    PrimaryKeyConstraint("run", "task_id", "map_index"),
    Index("tw_task_by_launch", "launch", sqlite_where=_launched, postgresql_where=_launched),
    sqlite_with_rowid=False,
)

# A task instance as it stood when each of its earlier tries ended.
past_try = Table(
    "tw_past_try", metadata, *_instance_columns(), PrimaryKeyConstraint("run", "task_id", "map_index", "try_number")
)

xcom = Table(
    "tw_xcom",
    metadata,
    *_instance_key(),
    _required("key", Name),
    _required("value", Json(Payload)),
    _required("timestamp", Instant),
    PrimaryKeyConstraint("run", "task_id", "key", "map_index"),
)

chunk = Table(
    "tw_chunk",
    metadata,
    _required("blob", Digest),
    _required("number", BigInteger),
    *_instance_key(),
    _required("text", Text),
    PrimaryKeyConstraint("blob", "number"),
    Index("tw_chunk_by_owner", "run", "task_id", "map_index"),
)

backfill = Table(
    "tw_backfill",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("dag_id", Name),
    _required("from_date", Instant),
    _required("to_date", Instant),
    Column("max_active_runs", BigInteger),
    _required("backwards", Boolean),
    _required("reprocess", Text(32)),
    Column("conf", Text),
    _required("paused", Boolean),
    _required("created_at", Instant),
    Index("tw_backfill_by_dag", "dag_id"),
    sqlite_autoincrement=True,
)

pool = Table(
    "tw_pool",
    metadata,
    Column("name", Name, primary_key=True),
    _required("slots", BigInteger),
    Column("description", Text),
    _required("include_deferred", Boolean),
)

variable = Table(
    "tw_variable",
    metadata,
    Column("key", Name, primary_key=True),
    _required("sealed", Text),
    Column("description", Text),
)

connection = Table("tw_connection", metadata, Column("conn_id", Name, primary_key=True), _required("sealed", Text))

asset_event = Table(
    "tw_asset_event",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("name", Text),
    _required("uri", Text),
    _required("extra", Text),
    _required("aliases", Names),
    _required("timestamp", Instant),
    Column("source_dag_id", Name),
    Column("source_run_id", Name),
    Column("source_task_id", Name),
    _required("source_map_index", BigInteger),
    _lookup("tw_asset_event_by_uri", "uri"),
    _lookup("tw_asset_event_by_name", "name"),
    sqlite_autoincrement=True,
)

# Which DAGs wait for which assets. `key` is the reference's URI if it has one, and otherwise its name.
asset_consumer = Table(
    "tw_asset_consumer",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("dag_id", Name),
    _required("key", Text),
    _required("asset", Json(AssetRef)),
    _lookup("tw_asset_consumer_by_key", "key"),
    Index("tw_asset_consumer_by_dag", "dag_id"),
)

# One event on its way to one DAG. It is consumed when `run` is set, in the commit that creates the run.
asset_delivery = Table(
    "tw_asset_delivery",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("dag_id", Name),
    _required("event", BigInteger),
    _required("asset", Json(AssetRef)),
    Column("run", BigInteger),
    Column("airflow_id", BigInteger),  # of an event that was imported
    Index("tw_asset_delivery_by_run", "run", "dag_id"),
    Index("tw_asset_delivery_by_event", "event"),
)

# Each DAG, Connection, Variable, pool, role and user that an import from Airflow has seen.
imported = Table(
    "tw_imported",
    metadata,
    Column("kind", Text(32), primary_key=True),
    Column("name", Name, primary_key=True),
    _required("there", Digest),
    _required("here", Digest),
)

# Users and roles are found in any case: `key` is the name, case-folded.
user = Table(
    "tw_user",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("key", Name),
    _required("username", Name),
    _required("email", Name),
    _required("first_name", Name),
    _required("last_name", Name),
    _required("roles", Names),
    _required("active", Boolean),
    Column("password_hash", Text),
    Column("subject", FilePath),
    _required("created_at", Instant),
    _required("changed_at", Instant),
    Column("last_login", Instant),
    _required("login_count", BigInteger),
    UniqueConstraint("key", name="tw_user_by_key"),
    UniqueConstraint("subject", name="tw_user_by_subject"),
    sqlite_autoincrement=True,
)

role = Table(
    "tw_role",
    metadata,
    Column("key", Name, primary_key=True),
    _required("name", Name),
    _required("permissions", Json(tuple[Permission, ...])),
)

# What a DAG's `access_control` gives to a role, which need not exist yet.
dag_grant = Table(
    "tw_dag_grant",
    metadata,
    _required("dag_id", Name),
    _required("role", Name),
    _required("permissions", Json(tuple[Permission, ...])),
    PrimaryKeyConstraint("dag_id", "role"),
    Index("tw_dag_grant_by_role", "role"),
)

login = Table(
    "tw_login",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("digest", Digest),
    _required("user", BigInteger),
    _required("kind", Choice(LoginKind)),
    Column("name", Name),
    _required("created_at", Instant),
    _required("expires_at", Instant),
    UniqueConstraint("digest", name="tw_login_by_digest"),
    Index("tw_login_by_expiry", "expires_at"),
    sqlite_autoincrement=True,
)

audit = Table(
    "tw_audit",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("when", Instant),
    _required("owner", Text),
    _required("event", Name),
    Column("dag_id", Text),
    Column("run_id", Text),
    Column("task_id", Text),
    _required("extra", Json(dict[str, Any])),
    Index("tw_audit_by_dag", "dag_id", mysql_length=250),
    Index("tw_audit_by_time", "when"),
    sqlite_autoincrement=True,
)
