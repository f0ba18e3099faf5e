"""A run that times out, one that cannot go on, and one that fails fast, with the reasons that they give."""

from datetime import timedelta

from kit import V3, dag, day, empty, fail, note, py


def told(context):
    note(context["dag"].dag_id, context["reason"])


callbacks = {"on_success_callback": told, "on_failure_callback": told}
with dag("callbacks_reasons.slow", dagrun_timeout=timedelta(seconds=8), **callbacks):
    empty("done") >> py("waits", pool="callbacks_reasons") >> empty("after") >> empty("teardown").as_teardown()
with dag("callbacks_reasons.stuck", **callbacks):
    empty("done") >> empty("not_yet", start_date=day(9)) >> empty("after")
with dag("callbacks_reasons.fast", **{"fail_fast" if V3 else "fail_stop": True}, **callbacks):
    py("fails", fail) >> empty("leaf")

ROUNDS = [
    ["pool 0", "unpause slow", "unpause stuck", "unpause fast", "trigger slow 1", "trigger stuck 1", "trigger fast 1"]
]
