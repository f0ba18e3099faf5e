"""Past each limit of docs/limits.md, in processes whose memory and processor time are capped."""

import json
import resource

import pytest

from tests.server import Server
from tests.site import Site
from tradewind.model.spec import MAX_TASKS
from tradewind.model.values import MAX_DEPTH
from tradewind.service.runs import MAX_CONF

pytestmark = pytest.mark.xdist_group("input limits")

VALUES = {
    "one_text": ("'x' * (2**29 + 1)", "512 MB"),
    "repeated_text": ("['x' * 10**6] * 10**5", "512 MB"),
    "doubled": ("nested(60, lambda inner: {'a': inner, 'b': [inner]})", "512 MB"),
    "long_range": ("range(10**20)", "512 MB"),
    "deep": ("nested(100_000, lambda inner: [inner])", "100 levels"),
    "circular": ("(lambda a: a.extend([a, a]) or a)([])", "contains itself"),
}
SOURCE = """
from functools import reduce
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
def nested(levels, wrap):
    return reduce(lambda inner, _: wrap(inner), range(levels), 0)
target = DAG("target", schedule=None)
with DAG("values", schedule=None, max_active_tasks=1):
    for name, (source, _) in VALUES.items():
        py(name, eval("lambda: " + source))
with DAG("maps", schedule=None):
    each = task(task_id="each")(lambda a, b=0: None)
    each.expand(a=py("long", lambda: [0] * 100_001).output)
    side = py("side", lambda: [0] * 50_000).output
    each.override(task_id="product").expand(a=side, b=side)
with DAG("confs", schedule=None):
    TriggerDagRunOperator(task_id="large", trigger_dag_id="target", conf={"a": "x" * 2**20})
"""


def cap():
    """Each process that descends from this one has the same caps, for itself."""
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


class CappedSite(Site):
    def spawn(self, *arguments):
        return super().spawn(*arguments, preexec_fn=cap)

    def refusal(self, *arguments):
        done = self.cli(*arguments, check=False, preexec_fn=cap)
        assert done.returncode in (1, 2) and "Traceback" not in done.stderr, done.stderr
        return " ".join(done.stderr.split())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with CappedSite(tmp_path_factory.mktemp("limits") / "home") as site:
        site.dag("d", f"VALUES = {VALUES!r}{SOURCE}")
        site.start()
        site.loaded("target")
        with Server(site) as server:
            yield server


@pytest.fixture
def site(server):
    return server.site


def errors(site, dag_id):
    return {name: task.error for name, task in site.tasks(site.run(dag_id)).items()}


def test_an_xcom_that_is_too_large_or_too_deep_fails_its_task(site):
    found = errors(site, "values")
    assert {name: found[name] for name, (_, cause) in VALUES.items() if cause not in found[name]} == {}


def test_a_map_that_is_too_long_makes_no_instance(site):
    found = errors(site, "maps")
    assert found.keys() == {"each", "long", "side", "product"}
    assert "100001 items: [core] max_map_length is 100000" in found["long"]
    assert "2500000000 instances; max_map_length is 100000" in found["product"]


def test_a_file_that_adds_tasks_for_ever_does_not_load(site):
    site.dag("endless", "with DAG('endless'):\n    for n in range(10**12): EmptyOperator(task_id=f't{n}')")
    assert f"'endless' has more than {MAX_TASKS:,} tasks" in site.wait(site.errors)["endless.py"].message


def deep(levels):
    return '{"a":' * levels + "0" + "}" * levels


@pytest.mark.parametrize("api", ["/api/v1", "/api/v2"])
def test_a_conf_is_taken_up_to_its_limits_and_a_request_refused_past_them(server, site, api):
    def trigger(conf):
        body = f'{{"logical_date": null, "conf": {conf}}}'
        return server.post(f"{api}/dags/target/dagRuns", content=body, headers={"Content-Type": "application/json"})

    def wide(size):
        return json.dumps({"a": "x" * (size - len('{"a":""}'))})

    before, invalid = len(site.runs("target")), 400 if api.endswith("1") else 422
    for conf in (wide(MAX_CONF), deep(MAX_DEPTH)):
        assert trigger(conf).json()["conf"] == json.loads(conf)
    for conf, status, cause in [
        (wide(MAX_CONF + 1), 400, "the limit is 1,048,576"),
        (deep(MAX_DEPTH + 1), invalid, "100 levels"),
        (deep(500), invalid, "100 levels"),
        (deep(90_000), 400, "100 levels"),
        (json.dumps({"a": [0] * 100_001}), 413, "100,000 JSON values"),
        (wide(11 * 2**20), 413, "max_body_megabytes"),
    ]:
        reply = trigger(conf)
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text[:300]
    assert len(site.runs("target")) == before + 2


def test_a_task_and_a_command_have_the_same_limits_on_a_conf(site):
    assert "the limit is 1,048,576" in errors(site, "confs")["large"]
    for levels in (MAX_DEPTH + 1, 10_000):
        assert "100 levels" in site.refusal("dags", "trigger", "target", "-c", deep(levels))


def test_an_import_that_is_too_deep_or_repeats_too_much_is_refused(site):
    (site.home / "deep.json").write_text(deep(100_000))
    assert "nested too deeply" in site.refusal("variables", "import", site.home / "deep.json")
    lines = [f"v{n}: &v{n} [*v{n - 1}, *v{n - 1}]" for n in range(1, 60)]
    (site.home / "doubled.yaml").write_text("\n".join(["v0: &v0 some text", *lines]))
    assert "aliases repeat more than" in site.refusal("variables", "import", site.home / "doubled.yaml")
