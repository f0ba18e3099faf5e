"""The application: every router, behind the guard."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from fastapi import Depends, FastAPI

from tradewind.service.log_archive import archive_of
from tradewind.store.database import Store
from tradewind.web import api, edge, errors, guard, openapi, pages, workers
from tradewind.web.auth import browser, tokens
from tradewind.web.auth.identities import Identities
from tradewind.web.config import Config
from tradewind.web.pages import airflow_links, live, rendering

_MOUNTS = {"v1": "/api/v1", "v2": "/api/v2", "root": ""}


def create_app(store: Store) -> FastAPI:
    config = Config(store)
    archive_of(store)  # so that a bad setting is reported now
    app = FastAPI(
        dependencies=[Depends(guard.deny_undeclared)],
        openapi_url=None,
        redirect_slashes=False,
        root_path=config.prefix,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.store = store
    app.state.identities = Identities(store)
    app.state.config = config
    app.state.documents = {}
    app.state.changes = live.Changes(store)
    app.state.error_page = rendering.error_page
    errors.install(app)
    edge.install(app, config)
    app.router.routes += workers.routes  # routes are tried in order, and every remote task calls these
    for name, prefix in _MOUNTS.items():
        for module in _modules(api):
            if router := getattr(module, name, None):
                app.include_router(router, prefix=prefix)
    for module in (tokens, browser, openapi, *_modules(pages)):
        if router := getattr(module, "router", None):
            app.include_router(router)
    if config.provider:
        from tradewind.web.auth import oidc  # slow to import

        app.include_router(oidc.router(config.provider))
    app.include_router(airflow_links.fallback)
    return app


def _modules(package: ModuleType) -> list[ModuleType]:
    return [import_module(f"{package.__name__}.{each.name}") for each in iter_modules(package.__path__)]
