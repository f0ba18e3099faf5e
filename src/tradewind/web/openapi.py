"""The OpenAPI documents, one for each version of the API."""

from importlib import metadata
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import iter_route_contexts
from msgspec import json

from tradewind.web.errors import api_version
from tradewind.web.guard import PUBLIC, rules

router = APIRouter(include_in_schema=False, dependencies=[PUBLIC])

_SCHEMES = {"Basic": {"type": "http", "scheme": "basic"}, "Bearer": {"type": "http", "scheme": "bearer"}}


@router.get("/api/v1/openapi.json")
@router.get("/api/v2/openapi.json")
@router.get("/openapi.json")  # where Airflow 3 has it
def document(request: Request) -> Response:
    version, made = api_version(request.scope), request.app.state.documents
    if version not in made:
        made[version] = _describe(request, version)
    served = {**made[version], "servers": [{"url": request.scope["root_path"] or "/"}]}
    return Response(json.encode(served), media_type="application/json")


def _describe(request: Request, version: int) -> dict[str, Any]:
    prefixes = ("/api/v1/",) if version == 1 else ("/api/v2/", "/auth/")
    routes = [each for each in iter_route_contexts(request.app.routes) if (each.path or "").startswith(prefixes)]
    described = get_openapi(title=f"Tradewind API v{version}", version=metadata.version("tradewind"), routes=routes)
    described.setdefault("components", {})["securitySchemes"] = _SCHEMES
    for route in routes:
        public = all(rule.public for rule in rules(route.dependant))
        for method in route.methods or ():
            if operation := described["paths"].get(route.path_format, {}).get(method.lower()):
                operation["security"] = [] if public else [{name: []} for name in _SCHEMES]
                if version == 1:
                    operation["responses"].pop("422", None)
                operation["responses"]["4XX"] = {"description": "The request was refused, and `detail` says why."}
    return described
