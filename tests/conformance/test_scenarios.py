"""After each round of steps, a scenario stands under a real scheduler as it did on the Airflow in `recorded/`."""

import json
import shutil
from contextlib import suppress

import pytest

from tests.conformance.play import RECORDED, ROUNDS, SCENARIOS, Player, environment
from tests.site import Site
from tradewind.model import values
from tradewind.model.records import Pool
from tradewind.model.requests import FindRuns, GetXComs
from tradewind.model.states import TaskState
from tradewind.service import dags as dag_service
from tradewind.service import pools
from tradewind.service import tasks as task_service
from tradewind.store import dags, runs, tasks, xcoms

DIFFERENCES = json.loads((RECORDED.parent / "differences.json").read_text())
VERSIONS = [pytest.param(path.name, marks=pytest.mark.xdist_group(path.name)) for path in sorted(RECORDED.iterdir())]


class TradewindPlayer(Player):
    def __init__(self, site):
        super().__init__(site.home / "notes")
        self.site = site

    def set_paused(self, dag_id, paused):
        self.site.do(dag_service.pause if paused else dag_service.unpause, dag_id)

    def set_pool(self, name, slots):
        self.site.do(pools.put, Pool(name, slots))

    def trigger(self, dag_id, date):
        self.site.trigger(dag_id, logical_date=date, run_after=date)

    def mark(self, dag_id, date, task_id, state):
        (run,) = self.site.read(runs.find, FindRuns(dag_id, logical_dates=(date,)))
        self.site.do(task_service.mark, run, task_id, None, TaskState(state))

    def clear(self, dag_id, date, task_id, map_index, **flags):
        selection = task_service.Selection(task_ids=task_id and [task_id], map_index=map_index, **flags)
        self.site.do(task_service.clear, self.site.read(runs.find, FindRuns(dag_id, logical_dates=(date,))), selection)

    def dags(self):
        return {record.spec.dag_id: record.paused for record in self.site.read(dags.every)}

    def runs(self, dag_id):
        with self.site.store.read() as db:
            found = sorted(runs.find(db, FindRuns(dag_id)), key=lambda run: run.pk)
            return [(run, tasks.of_run(db, run.pk), plain_xcoms(db, run)) for run in found]


def plain_xcoms(db, run):
    found = xcoms.find(db, GetXComs(run.dag_id, run.run_id))
    return [(each.task_id, each.map_index, each.key, values.to_plain(each.value.text)) for each in found]


def expectations(version, name):
    """What Airflow did, but for the differences that docs/airflow.md lists. There, None stands for no such fact."""
    text = (RECORDED / version / f"{name}.json").read_text()
    rounds = json.loads(text.replace('"scheduled, try 1,', '"scheduled, try 0,'))  # a try counts once it starts
    for number, changes in DIFFERENCES[version].get(name, {}).items():
        facts = rounds[int(number) - 1] | changes
        rounds[int(number) - 1] = {key: value for key, value in facts.items() if value is not None}
    return rounds


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def player(version, tmp_path_factory):
    home = tmp_path_factory.mktemp("scenarios")
    with Site(home, **environment(version, home / "notes")) as site:
        shutil.copytree(SCENARIOS, site.dags, dirs_exist_ok=True)
        site.write("tick.py", "from kit import dag, py\nwith dag('tick', is_paused_upon_creation=False): py('tick')")
        site.start()
        site.wait(lambda: len(site.read(dags.files)) == len(list(site.dags.glob("*.py"))))
        assert not site.errors()
        yield TradewindPlayer(site)


@pytest.mark.parametrize("name", ROUNDS)
def test_a_scenario_goes_as_on_airflow(player, version, name):
    for steps, expected in zip(ROUNDS[name], expectations(version, name), strict=True):
        for step in steps:
            player.play(name, step)
        with suppress(AssertionError):  # the comparison below says more
            player.site.wait(lambda expected=expected: player.outcome(name) == expected)
        player.site.run("tick")  # by the end of another run, the scheduler has done whatever else it was going to
        assert player.outcome(name) == expected, steps
