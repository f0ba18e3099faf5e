"""Every resource, through Airflow 3's own client, which validates each reply."""

import json
from datetime import UTC, datetime

import airflow_client.client as airflow
import urllib3
from walk import PASSWORD, URL, USERNAME, refused, same, until

login = urllib3.request("POST", f"{URL}/auth/token", json={"username": USERNAME, "password": PASSWORD})
client = airflow.ApiClient(airflow.Configuration(host=URL, access_token=login.json()["access_token"]))
dags, runs, instances = airflow.DAGApi(client), airflow.DagRunApi(client), airflow.TaskInstanceApi(client)
RUN = ("shop", "first")


def await_success():
    until(lambda: runs.get_dag_run(*RUN).state == "success")


def walk_monitoring():
    same(airflow.MonitorApi(client).get_health().scheduler.status, "healthy")
    assert airflow.VersionApi(client).get_version().version


def walk_dags():
    same([dag.dag_id for dag in dags.get_dags(tags=["sales"]).dags], ["shop"])
    same(dags.get_dags(limit=1).total_entries, 4)
    same(dags.get_dag("shop").is_paused, False)
    same(dags.get_dag_details("daily").catchup, False)
    tasks = airflow.TaskApi(client)
    same({task.task_id for task in tasks.get_tasks("shop").tasks}, {"extract", "double", "load"})
    same(tasks.get_task("shop", "extract").downstream_task_ids, ["double"])
    assert "def extract" in airflow.DagSourceApi(client).get_dag_source("shop").content
    same(dags.patch_dags(airflow.DAGPatchBody(is_paused=True), dag_id_pattern="dail").dags[0].is_paused, True)
    same(dags.patch_dag("daily", airflow.DAGPatchBody(is_paused=False), update_mask=["is_paused"]).is_paused, False)
    refused(404, dags.get_dag, "nothing")


def walk_runs():
    wanted = airflow.TriggerDAGRunPostBody(dag_run_id="first", logical_date=None, conf={"size": 2})
    same(runs.trigger_dag_run("shop", wanted).conf, {"size": 2})
    refused(409, runs.trigger_dag_run, "shop", wanted)
    await_success()
    same(runs.get_dag_runs("shop", state=["success"], order_by=["-start_date"]).total_entries, 1)
    same(runs.get_list_dag_runs_batch("~", airflow.DAGRunsBatchBody(dag_ids=["shop"])).dag_runs[0].dag_run_id, "first")
    same(runs.patch_dag_run(*RUN, airflow.DAGRunPatchBody(note="checked")).note, "checked")


def walk_task_instances():
    same(instances.get_task_instances(*RUN).total_entries, 4)
    same(
        instances.get_task_instances_batch("~", "~", airflow.TaskInstancesBatchBody(dag_ids=["shop"])).total_entries, 4
    )
    same(instances.get_task_instance(*RUN, "extract").state, "success")
    same(instances.get_mapped_task_instances(*RUN, "double").total_entries, 2)
    same(instances.get_mapped_task_instance(*RUN, "double", 1).map_index, 1)
    same(instances.get_task_instance_dependencies(*RUN, "load").dependencies, [])
    note = airflow.PatchTaskInstanceBody(note="seen")
    same(instances.patch_task_instance(*RUN, "load", note).task_instances[0].note, "seen")
    same(instances.patch_task_instance_by_map_index(*RUN, "double", 0, note).task_instances[0].note, "seen")
    assert "reading the orders" in instances.get_log(*RUN, "extract", 1).to_json()


def walk_xcoms():
    xcoms, task = airflow.XComApi(client), {"dag_id": "shop", "dag_run_id": "first", "task_id": "load"}
    same([entry.key for entry in xcoms.get_xcom_entries(**task).xcom_entries], ["return_value"])
    xcoms.create_xcom_entry(**task, x_com_create_body=airflow.XComCreateBody(key="extra", value=1))
    xcoms.update_xcom_entry(**task, xcom_key="extra", x_com_update_body=airflow.XComUpdateBody(value=[2]))
    same(xcoms.get_xcom_entry(**task, xcom_key="extra").to_dict()["value"], [2])
    xcoms.delete_xcom_entry(**task, xcom_key="extra")
    refused(404, xcoms.get_xcom_entry, **task, xcom_key="extra")


def walk_assets():
    assets = airflow.AssetApi(client)
    (asset,) = assets.get_assets(uri_pattern="shop").assets
    same([each.task_id for each in assets.get_asset(asset.id).producing_tasks], ["load"])
    (report,) = until(lambda: runs.get_dag_runs("report", state=["success"]).dag_runs)
    (event,) = assets.get_asset_events(asset_id=asset.id).asset_events
    same([each.dag_id for each in event.created_dagruns], ["report"])
    same(runs.get_upstream_asset_events("report", report.dag_run_id).asset_events[0].source_run_id, "first")
    same([each.asset_id for each in assets.get_dag_asset_queued_events("stock").queued_events], [asset.id])
    same(assets.get_dag_asset_queued_event("stock", asset.id).dag_id, "stock")
    same(assets.get_asset_queued_events(asset.id).total_entries, 1)
    assets.delete_asset_queued_events(asset.id)
    refused(404, assets.get_dag_asset_queued_event, "stock", asset.id)
    news = airflow.CreateAssetEventsBody(asset_id=asset.id, extra={"rows": 3})
    same(assets.create_asset_event(news).extra["rows"], 3)
    until(lambda: runs.get_dag_runs("report").total_entries == 2)


def walk_clearing_and_marking():
    task = airflow.ClearTaskInstancesBodyTaskIdsInner("load")
    clear = airflow.ClearTaskInstancesBody(dry_run=False, only_failed=False, task_ids=[task], dag_run_id="first")
    same([each.task_id for each in instances.post_clear_task_instances("shop", clear).task_instances], ["load"])
    until(lambda: instances.get_task_instance(*RUN, "load").try_number == 2)
    await_success()
    same(instances.get_task_instance_tries(*RUN, "load").total_entries, 2)
    same(instances.get_task_instance_try_details(*RUN, "load", 1).try_number, 1)
    instances.patch_task_instance(*RUN, "load", airflow.PatchTaskInstanceBody(new_state="failed"))
    same(instances.get_task_instance(*RUN, "load").state, "failed")
    runs.clear_dag_run(*RUN, airflow.DAGRunClearBody(dry_run=False))
    await_success()
    same(runs.patch_dag_run(*RUN, airflow.DAGRunPatchBody(state="failed")).state, "failed")
    runs.delete_dag_run(*RUN)
    refused(404, runs.get_dag_run, *RUN)


def walk_backfills():
    backfills = airflow.BackfillApi(client)
    first, last = (datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2))
    wanted = airflow.BackfillPostBody(dag_id="daily", from_date=first, to_date=last)
    same(backfills.create_backfill_dry_run(wanted).total_entries, 2)
    backfill = backfills.create_backfill(wanted)
    until(lambda: backfills.get_backfill(backfill.id).completed_at)
    same([each.id for each in backfills.list_backfills("daily").backfills], [backfill.id])
    same(runs.get_dag_runs("daily", run_type=["backfill"], state=["success"]).total_entries, 2)


def walk_variables():
    variables = airflow.VariableApi(client)
    variables.post_variable(airflow.VariableBody(key="team/region", value="north"))
    variables.patch_variable("team/region", airflow.VariableBody(key="team/region", value="south"))
    same(variables.get_variable("team/region").value, "south")
    same([each.key for each in variables.get_variables(variable_key_pattern="REG").variables], ["team/region"])
    variables.delete_variable("team/region")
    refused(404, variables.get_variable, "team/region")


def walk_connections():
    connections = airflow.ConnectionApi(client)
    extra = json.dumps({"token": "hunter33"})
    connections.post_connection(airflow.ConnectionBody(connection_id="db", conn_type="postgres", extra=extra))
    change = airflow.ConnectionBody(connection_id="db", conn_type="postgres", port=5433)
    connections.patch_connection("db", change, update_mask=["port"])
    same((connections.get_connection("db").port, connections.get_connection("db").extra), (5433, '{"token": "***"}'))
    same(connections.get_connections(connection_id_prefix_pattern="db").total_entries, 1)
    connections.delete_connection("db")
    refused(404, connections.get_connection, "db")


def walk_pools():
    pools = airflow.PoolApi(client)
    pools.post_pool(airflow.PoolBody(name="gpu", slots=2))
    pools.patch_pool("gpu", airflow.PoolPatchBody(slots=3), update_mask=["slots"])
    same(pools.get_pool("gpu").open_slots, 3)
    same([each.name for each in pools.get_pools(order_by=["-name"]).pools], ["gpu", "default_pool"])
    pools.delete_pool("gpu")
    refused(404, pools.get_pool, "gpu")


def walk_import_errors():
    errors = airflow.ImportErrorApi(client)
    (error,) = errors.get_import_errors().import_errors
    assert "ZeroDivisionError" in errors.get_import_error(error.import_error_id).stack_trace


def walk_event_log():
    log = airflow.EventLogApi(client)
    entry = log.get_event_logs(dag_id="shop", order_by=["-when"]).event_logs[0]
    same(log.get_event_log(entry.event_log_id).owner, USERNAME)


for name, step in list(globals().items()):
    if name.startswith("walk_"):
        step()
print("walked")
