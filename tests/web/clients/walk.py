"""What both walks need. They run in their clients' own environments, which have neither pytest nor Tradewind."""

import os
import time

from airflow_client.client import ApiException

URL, USERNAME, PASSWORD = (os.environ[f"WALK_{name}"] for name in ("URL", "USERNAME", "PASSWORD"))


def same(found, expected):
    assert found == expected, f"{found!r} is not {expected!r}"


def until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.05)
    return value


def refused(status, call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except ApiException as error:
        same(error.status, status)
    else:
        raise AssertionError(f"{call.__name__} was not refused.")
