"""Encrypting everything again, so that an old key can be thrown away."""

from collections import Counter

from msgspec.structs import replace

from tradewind.model.errors import ConflictError
from tradewind.service.site import refuse_while_scheduling
from tradewind.service.snapshot import living_leader
from tradewind.store import keys, launches, runs, secrets, tasks
from tradewind.store.database import Db, Store


def rotate(store: Store) -> Counter[str]:
    """With the first key of `fernet_key`, or with a new one where the key is generated. All or nothing."""
    if store.settings.fernet_key:
        with store.write() as db:
            leader = living_leader(db)
            if leader and leader.keys and store.cipher.fingerprints[0] not in leader.keys:
                raise ConflictError(
                    f"The scheduler (pid {leader.pid} on {leader.host}) does not have the new key, and could read "
                    "nothing. Restart it and the web servers with the new key in [core] fernet_key first."
                )
            return _reseal(db)

    refuse_while_scheduling(store, "replace the generated key")
    with store.write() as db:
        if launches.find(db):
            raise ConflictError("Remote tasks hold tokens of the old key. Start the scheduler, and let them end first.")
        store.cipher.generate_first()  # the old key stays in the file until the commit, in case of a crash
        done, made = _reseal(db), store.cipher.fingerprints[0]
    with store.locked():
        if store.cipher.fingerprints[0] == made:  # unless another rotation has begun, and failed
            store.cipher.keep_only_first()
    return done


def _reseal(db: Db) -> Counter[str]:
    cipher, done = db.store.cipher, Counter[str]()
    for key in secrets.variable_keys(db):
        if variable := secrets.get_variable(db, key):
            secrets.put_variable(db, variable)
            done["Variable"] += 1
    for connection in secrets.connections(db):
        secrets.put_connection(db, connection)
        done["Connection"] += 1
    for run in runs.in_play(db):
        for task in tasks.of_run(db, run.pk):
            if task.deferral and task.deferral.trigger:
                sealed = cipher.seal(cipher.open(task.deferral.trigger_kwargs, f"The trigger of {task.task_id!r}"))
                task.deferral = replace(task.deferral, trigger_kwargs=sealed)
                tasks.change(db, [(task, task.state)])
                done["trigger"] += 1
    for launch in launches.ended(db):
        launch.result = cipher.seal(cipher.open(launch.result or "", "A remote task's result"))
        launches.save(db, [launch])
    keys.accept(db)
    return done
