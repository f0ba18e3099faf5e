"""What differs between the databases in connecting, locking and waking. `columns` and `sql` have the rest."""

from pkgutil import resolve_name

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from tradewind.model.errors import UserError
from tradewind.settings import Settings
from tradewind.store.backends.base import Backend
from tradewind.store.backends.sqlite import Sqlite

# By the name in the URL: the extra that has the driver, and the class.
_SERVERS = {
    "postgresql": ("postgres", "Postgres"),
    "postgres": ("postgres", "Postgres"),
    "mysql": ("mysql", "MySql"),
    "mariadb": ("mysql", "MySql"),
}


def of_site(settings: Settings) -> Backend:
    """Whichever driver the URL names, Tradewind uses its own."""
    address, in_home = settings.database_url, f"sqlite:///{settings.home}/"
    try:
        url = make_url(address.replace(in_home, "sqlite:///"))
    except (ArgumentError, ValueError):
        raise UserError(
            "sql_alchemy_conn is not a database URL. One looks like sqlite:////path/to/file.db or "
            "postgresql://user:password@host/database"
        ) from None
    kind = url.get_backend_name()
    if kind == "sqlite":
        if not url.database or url.database == ":memory:":
            raise UserError("sql_alchemy_conn names an in-memory database, which would lose everything. Name a file.")
        # The home's own path is no part of a URL, and may hold a ? or a %.
        return Sqlite(url.set(database=str(settings.home / url.database)) if address.startswith(in_home) else url)
    if kind not in _SERVERS:
        raise UserError(f"sql_alchemy_conn names a {kind} database. Use sqlite, postgresql, mysql or mariadb.")
    if "@" in (url.host or ""):
        raise UserError("The password in sql_alchemy_conn has an @ in it. Write that as %40.")
    extra, name = _SERVERS[kind]
    try:
        server: Backend = resolve_name(f"{__name__}.{extra}:{name}")(url, settings.state_folder)
    except ModuleNotFoundError as error:
        raise UserError(
            f"sql_alchemy_conn names a {kind} database, and {error.name} is not installed. "
            f"In Tradewind's source folder, run: pip install '.[{extra}]'"
        ) from None
    return server
