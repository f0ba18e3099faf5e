"""Metrics for Prometheus."""

from typing import Annotated

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tradewind.model.access import READ
from tradewind.service import metrics
from tradewind.web.guard import Caller, needs

root = APIRouter()


@root.get("/metrics")
def get_metrics(caller: Annotated[Caller, needs(READ, "Cluster Activity")]) -> Response:
    with caller.store.read() as db:
        return Response(generate_latest(metrics.collect(db, caller.dags(READ))), media_type=CONTENT_TYPE_LATEST)
