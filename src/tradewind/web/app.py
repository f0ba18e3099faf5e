"""The application: every router, behind the guard."""

from importlib import import_module
from pkgutil import iter_modules
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI

from tradewind.store.database import Store
from tradewind.web import api, errors, guard, openapi
from tradewind.web.auth import credentials
from tradewind.web.auth.identities import Identities

_MOUNTS = {"v1": "/api/v1", "v2": "/api/v2", "root": ""}


def create_app(store: Store) -> FastAPI:
    settings = store.settings
    app = FastAPI(
        dependencies=[Depends(guard.deny_undeclared)],
        max_body_size=int(settings.getfloat("api", "max_body_megabytes") * 2**20),
        openapi_url=None,
        redirect_slashes=False,
        root_path=urlsplit(settings.base_url).path,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.store = store
    app.state.identities = Identities(store)
    app.state.schemes = credentials.accepted_schemes(settings)
    app.state.documents = {}
    errors.install(app)
    modules = [import_module(f"{api.__name__}.{each.name}") for each in iter_modules(api.__path__)]
    for name, prefix in _MOUNTS.items():
        for module in modules:
            if router := getattr(module, name, None):
                app.include_router(router, prefix=prefix)
    app.include_router(openapi.router)
    return app
