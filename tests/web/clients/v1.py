"""Every resource, through Airflow 2's own client, which checks the type of each field that it reads."""

from airflow_client.client import ApiClient, Configuration, apis, models
from walk import PASSWORD, URL, USERNAME, refused, same, until

client = ApiClient(Configuration(host=f"{URL}/api/v1", username=USERNAME, password=PASSWORD))
dags, runs, instances = apis.DAGApi(client), apis.DAGRunApi(client), apis.TaskInstanceApi(client)
RUN = ("shop", "first")


def await_success():
    until(lambda: runs.get_dag_run(*RUN).state.value == "success")


def walk_monitoring():
    monitoring = apis.MonitoringApi(client)
    same(monitoring.get_health().scheduler.status.value, "healthy")
    assert monitoring.get_version().version


def walk_dags():
    same([dag.dag_id for dag in dags.get_dags(tags=["sales"]).dags], ["shop"])
    same(dags.get_dags(limit=1).total_entries, 4)
    same(dags.get_dag_details("daily").catchup, False)
    same({task.task_id for task in dags.get_tasks("shop").tasks}, {"extract", "double", "load"})
    same(dags.get_task("shop", "extract").downstream_task_ids, ["double"])
    assert "def extract" in dags.get_dag_source(dags.get_dag("shop").file_token).content
    same(dags.patch_dag("daily", models.DAG(is_paused=False), update_mask=["is_paused"]).is_paused, False)
    same(dags.patch_dags("dail", models.DAG(is_paused=True)).dags[0].is_paused, True)
    refused(404, dags.get_dag, "nothing")


def walk_runs():
    wanted = models.DAGRun(dag_run_id="first", conf={"size": 2})
    same(runs.post_dag_run("shop", wanted).conf, {"size": 2})
    refused(409, runs.post_dag_run, "shop", wanted)
    await_success()
    same(runs.get_dag_runs("shop", state=["success"], order_by="-start_date").total_entries, 1)
    same(runs.get_dag_runs_batch(models.ListDagRunsForm(dag_ids=["shop"])).dag_runs[0].dag_run_id, "first")
    same(runs.set_dag_run_note(*RUN, models.SetDagRunNote(note="checked")).note, "checked")


def walk_task_instances():
    same(instances.get_task_instances(*RUN).total_entries, 4)
    same(instances.get_task_instances_batch(models.ListTaskInstanceForm(dag_ids=["shop"])).total_entries, 4)
    same(instances.get_task_instance(*RUN, "extract").state.value, "success")
    same(instances.get_mapped_task_instances(*RUN, "double").total_entries, 2)
    same(instances.get_mapped_task_instance(*RUN, "double", 1).map_index, 1)
    same(instances.get_task_instance_dependencies(*RUN, "load").dependencies, [])
    note = models.SetTaskInstanceNote(note="seen")
    same(instances.set_task_instance_note(*RUN, "load", note).note, "seen")
    same(instances.set_mapped_task_instance_note(*RUN, "double", 0, note).note, "seen")
    assert "reading the orders" in instances.get_log(*RUN, "extract", 1).content
    xcoms = apis.XComApi(client)
    same([entry.key for entry in xcoms.get_xcom_entries(*RUN, "load").xcom_entries], ["return_value"])
    same(xcoms.get_xcom_entry(*RUN, "load", "return_value").value, "6")


def walk_datasets():
    datasets, uri = apis.DatasetApi(client), "s3://shop/orders"
    same([each.uri for each in datasets.get_datasets(uri_pattern="shop").datasets], [uri])
    dataset = datasets.get_dataset(uri)
    same([each.task_id for each in dataset.producing_tasks], ["load"])
    (report,) = until(lambda: runs.get_dag_runs("report", state=["success"]).dag_runs)
    (event,) = datasets.get_dataset_events(dataset_id=dataset.id).dataset_events
    same([each.dag_id for each in event.created_dagruns], ["report"])
    same(runs.get_upstream_dataset_events("report", report.dag_run_id).dataset_events[0].source_run_id, "first")
    same([each["uri"] for each in datasets.get_dag_dataset_queued_events("stock").queued_events], [uri])
    same(datasets.get_dag_dataset_queued_event("stock", uri).dag_id, "stock")
    same(datasets.get_dataset_queued_events(uri).total_entries, 1)
    datasets.delete_dag_dataset_queued_event("stock", uri)
    refused(404, datasets.get_dag_dataset_queued_event, "stock", uri)
    same(datasets.create_dataset_event(models.CreateDatasetEvent(uri, extra={"rows": 3})).extra["rows"], 3)
    until(lambda: runs.get_dag_runs("report").total_entries == 2)


def walk_clearing_and_marking():
    clear = models.ClearTaskInstances(
        dry_run=False, reset_dag_runs=True, only_failed=False, task_ids=["load"], dag_run_id="first"
    )
    same([each.task_id for each in dags.post_clear_task_instances("shop", clear).task_instances], ["load"])
    until(lambda: instances.get_task_instance(*RUN, "load").try_number == 2)
    await_success()
    same(instances.get_task_instance_tries(*RUN, "load").total_entries, 2)
    same(instances.get_task_instance_try_details(*RUN, "load", 1).try_number, 1)
    failed, success = models.UpdateTaskState("failed"), models.UpdateTaskState("success")
    instances.patch_task_instance(*RUN, "load", models.UpdateTaskInstance(dry_run=False, new_state=failed))
    same(instances.get_task_instance(*RUN, "load").state.value, "failed")
    alone = {f"include_{others}": False for others in ("upstream", "downstream", "future", "past")}
    mark = models.UpdateTaskInstancesState(
        dry_run=False, task_id="load", dag_run_id="first", new_state=success, **alone
    )
    same(len(dags.post_set_task_instances_state("shop", mark).task_instances), 1)
    runs.clear_dag_run(*RUN, models.ClearDagRun(dry_run=False))
    await_success()
    same(runs.update_dag_run_state(*RUN, models.UpdateDagRunState(state="failed")).state.value, "failed")
    runs.delete_dag_run(*RUN)
    refused(404, runs.get_dag_run, *RUN)


def walk_variables():
    variables = apis.VariableApi(client)
    variables.post_variables(models.Variable(key="team/region", value="north"))
    variables.patch_variable("team/region", models.Variable(key="team/region", value="south"))
    same(variables.get_variable("team/region").value, "south")
    same([each.key for each in variables.get_variables().variables], ["team/region"])
    variables.delete_variable("team/region")
    refused(404, variables.get_variable, "team/region")


def walk_connections():
    connections = apis.ConnectionApi(client)
    connections.post_connection(models.Connection(connection_id="db", conn_type="postgres", password="hunter22"))
    change = models.Connection(connection_id="db", conn_type="postgres", port=5433)
    connections.patch_connection("db", change, update_mask=["port"])
    same(connections.get_connection("db").port, 5433)
    assert "db" in [each.connection_id for each in connections.get_connections().connections]
    connections.delete_connection("db")
    refused(404, connections.get_connection, "db")


def walk_pools():
    pools = apis.PoolApi(client)
    pools.post_pool(models.Pool(name="gpu", slots=2))
    pools.patch_pool("gpu", models.Pool(name="gpu", slots=3))
    same(pools.get_pool("gpu").open_slots, 3)
    same([each.name for each in pools.get_pools(order_by="-name").pools], ["gpu", "default_pool"])
    pools.delete_pool("gpu")
    refused(404, pools.get_pool, "gpu")


def walk_import_errors():
    errors = apis.ImportErrorApi(client)
    (error,) = errors.get_import_errors().import_errors
    assert "ZeroDivisionError" in errors.get_import_error(error.import_error_id).stack_trace


def walk_users_and_roles():
    users, roles = apis.UserApi(client), apis.RoleApi(client)
    read = models.ActionResource(action=models.Action(name="can_read"), resource=models.Resource(name="Pools"))
    roles.post_role(models.Role(name="Auditor", actions=[]))
    roles.patch_role("Auditor", models.Role(name="Auditor", actions=[read]))
    same(roles.get_role("Auditor").actions[0].resource.name, "Pools")
    assert {"Admin", "Auditor"} <= {each.name for each in roles.get_roles().roles}
    assert "can_read" in [each.name for each in apis.PermissionApi(client).get_permissions().actions]
    person = {"username": "ada", "first_name": "Ada", "last_name": "King", "email": "ada@example.com"}
    users.post_user(
        models.User(**person, password="a long one", roles=[models.UserCollectionItemRoles(name="Auditor")])
    )
    users.patch_user("ada", models.User(**person | {"last_name": "Byron"}), update_mask=["last_name"])
    same(users.get_user("ada").last_name, "Byron")
    same(users.get_users().total_entries, 2)
    users.delete_user("ada")
    roles.delete_role("Auditor")
    refused(404, users.get_user, "ada")


def walk_event_log():
    log = apis.EventLogApi(client)
    entry = log.get_event_logs(dag_id="shop", order_by="-when").event_logs[0]
    same(log.get_event_log(entry.event_log_id).owner, USERNAME)


for name, step in list(globals().items()):
    if name.startswith("walk_"):
        step()
print("walked")
