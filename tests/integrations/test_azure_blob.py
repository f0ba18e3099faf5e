import json
from datetime import UTC, datetime, timedelta

import pytest
from azure.core.exceptions import HttpResponseError
from azure.storage.blob import BlobServiceClient, generate_container_sas

from tests.operators.conftest import attempt, dag, launch, site  # noqa: F401
from tests.services.azurite import ACCOUNT, KEY
from tests.site import Site
from tradewind.integrations.azure_blob import WasbBlobSensor, WasbHook, WasbPrefixSensor

pytestmark = [pytest.mark.usefixtures("dag"), pytest.mark.xdist_group("azurite")]


@pytest.fixture(scope="module")
def inbox(azurite):
    container = BlobServiceClient(azurite, KEY).create_container("inbox")
    container.upload_blob("2024-03-05/café #1.csv", b"id")
    return container


@pytest.fixture
def connect(azurite, inbox, monkeypatch):
    def define(**fields):
        monkeypatch.setenv("AIRFLOW_CONN_WASB_DEFAULT", json.dumps({"conn_type": "wasb", **fields}))

    define(host=azurite, login=ACCOUNT, password=KEY)
    return define


@pytest.mark.parametrize(
    ("sensor", "arguments", "state"),
    [
        (WasbBlobSensor, {"blob_name": "{{ ds }}/café #1.csv"}, "success"),
        (WasbBlobSensor, {"blob_name": "{{ ds }}/café"}, "up_for_reschedule"),
        (WasbPrefixSensor, {"prefix": "{{ ds }}/café"}, "success"),
        (WasbPrefixSensor, {"prefix": "2024"}, "success"),
        (WasbPrefixSensor, {"prefix": "2025"}, "up_for_reschedule"),
    ],
)
def test_a_sensor_waits_until_a_name_matches(connect, attempt, sensor, arguments, state):
    assert attempt(sensor(task_id="wait", container_name="inbox", mode="reschedule", **arguments)).state == state


def test_each_kind_of_key_is_accepted(azurite, connect):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    sas = generate_container_sas(ACCOUNT, "inbox", account_key=KEY, permission="rl", expiry=expiry)
    for extra in (
        {"connection_string": f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={azurite};\n"},
        {"extra__wasb__shared_access_key": KEY, "extra__wasb__tenant_id": ""},
        {"account_key": KEY},
        {"sas_token": f"?{sas}"},
        {"sas_token": f"{azurite}?{sas}"},
    ):
        connect(host=azurite, extra=extra)
        assert WasbHook().check_for_prefix("inbox", "2024"), extra


def test_a_wrong_key_is_an_error_and_not_a_missing_blob(azurite, connect):
    connect(host=azurite, password="d3Jvbmc=")
    with pytest.raises(HttpResponseError, match="Authorization"):
        WasbHook().check_for_blob("inbox", "anything")


def test_a_public_container_needs_no_key(azurite, connect):
    BlobServiceClient(azurite, KEY).create_container("open", public_access="blob").upload_blob("a", b"")
    connect(host=azurite)
    assert WasbHook(public_read=True).check_for_blob("open", "a")


@pytest.mark.parametrize("fields", [{"login": "shop"}, {"host": "shop"}, {"host": "shop.blob.core.windows.net"}])
def test_an_account_name_becomes_its_address(connect, fields):
    connect(password=KEY, **fields)
    assert WasbHook().get_conn().url == "https://shop.blob.core.windows.net/"


def test_a_run_goes_on_when_its_blob_arrives(azurite, inbox, tmp_path):
    connection = json.dumps({"conn_type": "wasb", "host": azurite, "password": KEY})
    with Site(tmp_path / "real", AIRFLOW_CONN_WASB_DEFAULT=connection) as real:
        real.dag(
            "d",
            """
            from airflow.contrib.sensors.wasb_sensor import AzureBlobStorageSensor

            with DAG("d", schedule=None):
                waiting = {"deferrable": True, "poke_interval": 0.3}
                wait = AzureBlobStorageSensor(task_id="wait", container_name="inbox", blob_name="late", **waiting)
                wait >> py("warm", lambda: "azure.storage.blob" in sys.modules)
            """,
        )
        real.start()
        run = real.trigger("d")
        real.wait(lambda: real.states(run).get("wait") == "up_for_reschedule")
        inbox.upload_blob("late", b"")
        assert real.finished(run).state == "success"
        assert real.xcom(run, "warm"), "each poke would import the library anew"
