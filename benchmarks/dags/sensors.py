from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG
from stamps import SIZE, released, stamp

POKE_INTERVAL = 10 + SIZE / 100  # long enough that every sensor has poked before the first pokes again


def poke(n):
    done = released()
    stamp(n, "done" if done else "waiting")
    return done


with DAG("sensors"):
    for n in range(SIZE):
        PythonSensor(task_id=f"t{n}", python_callable=poke, op_args=[n], mode="reschedule", poke_interval=POKE_INTERVAL)
