"""Each system's pages in Chromium: where they are, and how to tell that one shows what it should."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from playwright.sync_api import Error, Page, sync_playwright

from benchmarks.client import Client
from benchmarks.systems.airflow import Airflow
from benchmarks.systems.base import PATIENCE, BenchmarkError, System

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# The condition is tried before each frame. The clock is read once the frame in which it held has been drawn.
_WATCH = """
window.shownAt = undefined;
requestAnimationFrame(function look() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  if (%s) setTimeout(() => (window.shownAt = performance.now()));
  else requestAnimationFrame(look);
});
"""


class View(NamedTuple):
    path: str
    shown: str  # a condition in JavaScript
    preferences: tuple[tuple[str, object], ...] = ()  # for local storage


def views(system: System, runs: int, run_id: str = "") -> dict[str, View]:
    """`runs` is the width of the grid. `running` and `ended` are about the task `held` in the run `run_id`."""
    if isinstance(system, Airflow):
        grid = (("default_dag_view", "grid"), ("dag_runs_limit-wall", runs))
        look = "all('#grid-%s-%s [data-testid=task-state-badge]')[0]?.className"
        held, first = look % (run_id, "held"), look % (run_id, "first")
        return {
            "grid": View("/dags/wall", f"all('[id^=grid-][id$=-t000]').length === {runs}", grid),
            "graph": View("/dags/layers/runs/run", "all('.react-flow__node').length", (("default_dag_view", "graph"),)),
            "list": View("/dags", "all('[data-testid=dag-card]').length"),
            "running": View("/dags/watched", f"{held} && {first} && {held} !== {first}", grid),
            "ended": View("", f"{held} && {held} === {first}"),
        }
    last_cell = "all('#grid-body [data-key=held] .cell').at(-1)?.classList.contains('is-%s')"
    return {
        "grid": View("/dags/wall", f"all('#grid-body [data-key=t000] .cell.is-success').length === {runs}"),
        "graph": View("/dags/layers/runs/run/graph", "all('#graph .scene[transform] .node.is-success').length"),
        "list": View("/", "all('#list tr[data-key]').length && document.readyState !== 'loading'"),
        "running": View("/dags/watched", last_cell % "running"),
        "ended": View("", last_cell % "success"),
    }


class Browser:
    def __init__(self, page: Page, client: Client) -> None:
        self._page = page
        self._site = f"http://127.0.0.1:{client.port}"
        self._script = page.context.new_cdp_session(page)
        self._script.send("Page.enable")

    def load(self, view: View) -> float:
        """The milliseconds from the start of a navigation until the view has been drawn."""
        stored = "".join(f"localStorage.setItem({key!r}, {json.dumps(value)!r});" for key, value in view.preferences)
        self._page.goto("about:blank")
        added = self._script.send("Page.addScriptToEvaluateOnNewDocument", {"source": stored + _WATCH % view.shown})
        self._page.goto(self._site + view.path, wait_until="commit")
        shown_at = self._shown_at()
        self._script.send("Page.removeScriptToEvaluateOnNewDocument", added)
        return shown_at

    def watch(self, view: View) -> None:
        """Start looking for a change to the page that is open."""
        self._page.evaluate(f"() => {{{_WATCH % view.shown}}}")

    def seen(self) -> float:
        """When the change had been drawn, by `time.monotonic`."""
        since_epoch = (self._shown_at() + self._page.evaluate("performance.timeOrigin")) / 1000
        return since_epoch - time.time() + time.monotonic()

    def _shown_at(self) -> float:
        return self._page.evaluate(
            """async (patience) => {
              const end = performance.now() + patience;
              while (!window.shownAt && performance.now() < end) await new Promise((wake) => setTimeout(wake, 50));
              if (!window.shownAt) throw Error(`${location} never showed what was expected`);
              return window.shownAt;
            }""",
            PATIENCE * 1000,
        )


@contextmanager
def logged_in(system: System, client: Client) -> Iterator[Browser]:
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise BenchmarkError("Chromium is not on PATH. Install it, or leave out the scenario `pages`.")
    site = f"http://127.0.0.1:{client.port}"
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=program, args=_QUIET)
            context = chromium.new_context(viewport={"width": 1920, "height": 1080})
            if isinstance(system, Airflow):
                context.add_cookies([{"name": "_token", "value": client.token, "url": site}])
            else:
                context.request.post(f"{site}/login", form={**client.login}, max_redirects=0)
            yield Browser(context.new_page(), client)
        except Error as error:
            raise BenchmarkError(f"Chromium, on {system.name}: {error.message}") from None
