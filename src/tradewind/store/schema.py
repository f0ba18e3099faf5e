"""Creating, checking and migrating the schema."""

from pathlib import Path

from sqlalchemy import Column, MetaData, String, Table, insert, inspect, select

from tradewind.model.errors import UserError
from tradewind.model.records import ConnectionRecord, Pool
from tradewind.model.spec import DEFAULT_POOL
from tradewind.settings import Settings
from tradewind.store import keys, pools, secrets, tables, views
from tradewind.store.database import Db, Store

HEAD = "0001"

_stamp = Table("tw_schema", MetaData(), Column("version_num", String(32), primary_key=True))


def open_store(settings: Settings, scratch: Path | None = None, *, upgrade: bool = False) -> Store:
    """The site's store, created if it is not there yet. An older one is migrated only when `upgrade` says so."""
    store = Store(settings, scratch)
    found = revision(store)
    if found is None or (upgrade and found < HEAD):
        migrate(store)
    elif found < HEAD:
        raise UserError("The database is from an older Tradewind. Stop the scheduler and run `tradewind db migrate`.")
    if store.on_server:
        keys.check(store)
    return store


def revision(store: Store) -> str | None:
    with store.read() as db:
        return _revision(db)


def migrate(store: Store) -> None:
    with store.restructuring() as db:
        found = _revision(db)
        if found is None:
            _create(db)
        elif found != HEAD:
            run_migrations(db)


def reset(store: Store) -> None:
    """Drop Tradewind's tables, and no others, and make them anew."""
    with store.restructuring() as db:
        views.drop(db)
        tables.metadata.drop_all(db.connection)
        _stamp.drop(db.connection, checkfirst=True)
        _create(db)


def run_migrations(db: Db) -> None:
    from alembic import command, config  # a quarter of a second to import

    configuration = config.Config(attributes={"connection": db.connection, "version_table": _stamp.name})
    configuration.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    views.drop(db)
    command.upgrade(configuration, HEAD)
    views.create(db)


def default_pool(settings: Settings) -> Pool:
    return Pool(DEFAULT_POOL, settings.default_pool_slots, "Default pool")


def default_connections(settings: Settings) -> list[ConnectionRecord]:
    return [
        ConnectionRecord(conn_id="aws_default", conn_type="aws"),
        ConnectionRecord(conn_id="fs_default", conn_type="fs", extra='{"path": "/"}'),
        ConnectionRecord(conn_id="google_cloud_default", conn_type="google_cloud_platform", schema="default"),
        ConnectionRecord(
            conn_id="sqlite_default", conn_type="sqlite", host=str(settings.state_folder / "sqlite_default.db")
        ),
    ]


def _revision(db: Db) -> str | None:
    found = db.execute(select(_stamp)).scalar() if inspect(db.connection).has_table(_stamp.name) else None
    if found and found > HEAD:
        raise UserError(f"The database is from a newer Tradewind (schema {found}, not {HEAD}). Upgrade Tradewind.")
    return found


def _create(db: Db) -> None:
    tables.metadata.create_all(db.connection)
    views.create(db)
    _stamp.create(db.connection, checkfirst=True)  # on MySQL, an interrupted attempt leaves its tables
    db.execute(insert(_stamp).values(version_num=HEAD))
    db.execute(insert(tables.site).values(id=1, revision=0, idle_revisions=0, outside_revisions=0, generation=0))
    keys.accept(db)
    settings = db.store.settings
    pools.put(db, default_pool(settings))
    for connection in default_connections(settings):
        secrets.put_connection(db, connection)
