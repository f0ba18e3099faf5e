"""The site's state as Prometheus gauges. They are read from the store, so every web server gives the same."""

from collections.abc import Collection

from prometheus_client import CollectorRegistry, Gauge

from tradewind.model.states import RunState, TaskState
from tradewind.service import pools as pool_service
from tradewind.service.snapshot import living_leader
from tradewind.store import alerts, overview, pools, site, vitals
from tradewind.store.database import Db

# The name after `tradewind_`: its meaning, and its labels.
_GAUGES = {
    "scheduler_up": ("1 if a scheduler leads.",),
    "scheduler_heartbeat_timestamp_seconds": ("When a scheduler last committed a heartbeat.",),
    "dags": ("DAGs that are active or paused.", "state"),
    "load_errors": ("Files that do not load.",),
    "unsent_alerts": ("Alerts that have yet to reach a destination.",),
    "pool_slots": ("The size of a pool; -1 for no limit.", "pool"),
    "pool_occupied_slots": ("Slots that tasks hold.", "pool"),
    "pool_waiting_slots": ("Slots that scheduled tasks ask for.", "pool"),
    "active_runs": ("Runs that are queued or running.", "dag_id", "state"),
    "active_tasks": ("Task instances that are under way or wait for a slot or a time.", "dag_id", "state"),
    "next_run_timestamp_seconds": ("When an active DAG's next scheduled run is due.", "dag_id"),
    "last_run_end_timestamp_seconds": ("When the latest run in this state ended.", "dag_id", "state"),
    "last_run_duration_seconds": ("How long the latest run in this state took.", "dag_id", "state"),
}


def collect(db: Db, allowed: Collection[str] | None) -> CollectorRegistry:
    """`allowed` has the DAGs that may be named, or is None for all."""
    registry = CollectorRegistry()
    gauges = {
        name: Gauge(name, meaning, labels, namespace="tradewind", registry=registry)
        for name, (meaning, *labels) in _GAUGES.items()
    }

    def of_dag(name: str, value: float, dag_id: str, *labels: str) -> None:
        if allowed is None or dag_id in allowed:
            gauges[name].labels(dag_id, *labels).inc(value)

    leader, heartbeat, census = living_leader(db), site.get(db).heartbeat, overview.census(db, allowed)
    gauges["scheduler_up"].set(leader is not None and not leader.guest)
    gauges["scheduler_heartbeat_timestamp_seconds"].set(heartbeat.timestamp() if heartbeat else 0)
    gauges["load_errors"].set(overview.load_errors(db))
    gauges["unsent_alerts"].set(alerts.count_unsent(db))
    for status in ("active", "paused"):
        gauges["dags"].labels(status).set(census[status])
    use = pool_service.slots_in_use(db)
    for pool in pools.every(db):
        gauges["pool_slots"].labels(pool.name).set(pool.slots)
        gauges["pool_occupied_slots"].labels(pool.name).set(pool_service.occupied(pool, use))
        gauges["pool_waiting_slots"].labels(pool.name).set(use[pool.name, TaskState.SCHEDULED])
    for (dag_id, state), count in vitals.active_runs(db).items():
        of_dag("active_runs", count, dag_id, state)
    for dag_id, _, _, state, count in pools.claims(db):
        of_dag("active_tasks", count, dag_id, state)
    for dag_id, due in vitals.next_runs(db).items():
        of_dag("next_run_timestamp_seconds", due.timestamp(), dag_id)
    for run in (*vitals.latest_runs(db, RunState.SUCCESS), *vitals.latest_runs(db, RunState.FAILED)):
        if end := run.end_date:
            of_dag("last_run_end_timestamp_seconds", end.timestamp(), run.dag_id, run.state)
            of_dag("last_run_duration_seconds", (end - (run.start_date or end)).total_seconds(), run.dag_id, run.state)
    return registry
