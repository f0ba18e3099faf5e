"""A sensor waits for a file, with no process and no slot between its looks. Another task plays the sender."""

import time
from datetime import timedelta
from pathlib import Path

from airflow.configuration import AIRFLOW_HOME
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, task

PARCEL = Path(AIRFLOW_HOME, "example_parcel.txt")

with DAG("example_delivery", schedule=timedelta(minutes=2), catchup=False, max_active_runs=1, tags=["example"]):

    @task
    def send():
        time.sleep(2)
        draft = PARCEL.with_suffix(".part")
        draft.write_text("12 kg of oolong", encoding="utf-8")
        draft.replace(PARCEL)  # in one step, so that the sensor never sees half a file

    @task
    def unpack():
        contents = PARCEL.read_text(encoding="utf-8")
        PARCEL.unlink()
        return contents

    send()
    FileSensor(task_id="wait", filepath=str(PARCEL), mode="reschedule", poke_interval=1, timeout=60) >> unpack()
