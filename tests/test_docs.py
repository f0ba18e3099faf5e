"""The examples, commands, links and settings in the README, CONTRIBUTING.md and docs/, as the pages have them."""

import re
import shlex
import subprocess
import sys
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from unittest import mock

import click
import pytest
from markdown_it import MarkdownIt

from tests.server import address
from tests.site import Site
from tradewind import settings
from tradewind.cli import app
from tradewind.settings.keys import KEYS

ROOT = Path(__file__).parents[1]
README, CONTRIBUTING, DOCS = ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "docs"
PAGES = [README, CONTRIBUTING, *sorted(DOCS.glob("*.md"))]
SAID_NOT_TO_EXIST = {"tasks run", "dags show-dependencies", "db export-archived"}


@cache
def tokens(page):
    outer = MarkdownIt().enable("table").parse(page.read_text())
    return [each for token in outer for each in (token, *(token.children or ()))]


def blocks(page, *languages):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info in languages]


def spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def anchors(page):
    headings = [tokens(page)[at + 1].content for at, token in enumerate(tokens(page)) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def targets(page):
    """The file and the anchor of each relative link and image."""
    found = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    links = (link.partition("#") for link in found if link and "://" not in link)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in links]


def command_lines(page):
    text = "\n".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    return re.findall(r"(?m)^[ $]*(?:\w+=\S+ +)*tradewind (.*?)(?: [>|] .*)?$", text)


def settings_named(page):
    """In running text, in variables, in `ini` blocks and in the tables of keys. A key may have a `*`."""
    text = page.read_text()
    yield from re.findall(r"`\[(\w+)\] (\w+)", text)
    yield from re.findall(r"\b(?:tradewind|airflow)__(?!section__)(\w+?)__(\w+)", text.lower())
    for section, body in re.findall(r"(?m)^\[(\w+)\]([^[]*)", "".join(blocks(page, "ini"))):
        yield from ((section, key) for key in re.findall(r"(?m)^(\w+) =", body))
    for shared, table in re.findall(r"(?m)^\| (?:Section \| Key|Key of `\[(\w+)\]`).*\n.*\n((?:\|.*\n)+)", text):
        for row in table.splitlines():
            section, keys, *_ = [shared] * bool(shared) + row.strip("| ").split(" | ")
            yield from ((section, key) for key in re.findall(r"`(.+?)`", re.sub(r"\(.*?\)", "", keys)))


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """What the real command has against a line's arguments. It runs nothing."""
    monkeypatch.setattr(click.Command, "invoke", lambda *_: None)
    monkeypatch.setattr(app, "gc", mock.Mock())
    monkeypatch.setattr(settings, "current", lambda: settings.Settings(tmp_path, []))
    monkeypatch.setenv("AIRFLOW_URL", "http://127.0.0.1")  # as docs/migrating.md exports it

    def of(line):
        try:
            app.tradewind.main(shlex.split(line, comments=True), standalone_mode=False)
        except click.UsageError as error:
            return None if "does not exist" in error.message else error  # a path stands for the reader's own

    return of


def test_every_command_line_parses(refusal):
    lines = [line for page in PAGES for line in command_lines(page)]
    assert len(lines) > 40
    assert {line: error.format_message() for line in lines if (error := refusal(line))} == {}


def test_every_command_in_running_text_has_the_options_that_it_is_given(refusal):
    """It may leave its arguments out, or have placeholders for them."""
    command = re.compile(rf"(?:tradewind |(?=(?:{'|'.join(app.tradewind.list_commands(None))}) ))([\w-][^|]*)")
    lines = {found[1] for page in PAGES for span in spans(page) if (found := command.match(span))}
    incomplete = click.BadParameter | click.exceptions.NoArgsIsHelpError
    assert {line for line in lines if not isinstance(refusal(line), incomplete | None)} == SAID_NOT_TO_EXIST


@pytest.mark.usefixtures("refusal")
def test_every_command_is_in_the_table_of_commands():
    rows = (DOCS / "cli.md").read_text().partition("## Commands")[2].partition("\n## ")[0].splitlines()
    words = [set(re.findall(r"[\w-]+", " ".join(re.findall(r"`(.+?)`", row)))) for row in rows]
    context = click.Context(app.tradewind)
    commands = [
        {name, part}
        for name in app.tradewind.list_commands(context)
        for part in getattr(app.tradewind.get_command(context, name), "commands", [name])
    ]
    assert [command for command in commands if not any(command <= row for row in words)] == []


def test_every_setting_that_is_named_exists_and_every_one_that_exists_is_named():
    named = {(section, key.removesuffix("_cmd")) for page in PAGES for section, key in settings_named(page)}
    meant = {name: {KEYS[each] for each in KEYS if each[0] == name[0] and fnmatch(each[1], name[1])} for name in named}
    assert [name for name, keys in meant.items() if not keys] == []
    assert set(KEYS.values()).difference(*meant.values()) == set()


def test_every_link_and_anchor_resolves():
    links = [(page.name, file, anchor) for page in PAGES for file, anchor in targets(page)]
    assert [(page, file) for page, file, _ in links if not file.exists()] == []
    assert [(page, file, anchor) for page, file, anchor in links if anchor and anchor not in anchors(file)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {file for file, _ in targets(README)} == {README}


@pytest.mark.parametrize("page", [CONTRIBUTING, DOCS / "architecture.md"], ids=lambda page: page.name)
def test_the_files_that_a_contributor_is_sent_to_exist(page):
    paths = [span for span in spans(page) if re.fullmatch(r"\w+/[\w/.]*", span)]
    assert paths
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "src/tradewind" / path).exists())] == []


def test_every_python_block_that_is_not_marked_as_a_fragment_gives_a_dag(site):
    sources = {f"{page.stem}_{at}.py": text for page in PAGES for at, text in enumerate(blocks(page, "python"))}
    for name, source in sources.items():
        site.write(name, source)
    loaded = {Path(dag["fileloc"]).name for dag in site.json("dags", "list")}
    assert site.errors() == {}
    assert loaded == set(sources) != set()


def test_the_example_of_a_test_passes_on_the_example_of_a_dag(site):
    (test,) = blocks(DOCS / "dags.md", "python fragment")
    site.write("orders.py", blocks(DOCS / "dags.md", "python")[0])
    (site.home / "test_orders.py").write_text(test)
    command = [sys.executable, "-m", "pytest", "-p", "tradewind.compat.pytest_plugin", "test_orders.py"]
    subprocess.run(command, cwd=site.home, env=site.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, check=True)


def shell(site, script):
    """Starts a script in the folder above the home, which is also the user's own."""
    path = f"{Path(sys.executable).parent}:{site.env['PATH']}"
    environment = site.env | {"HOME": str(site.home.parent), "PATH": path, "MAKEFLAGS": ""}
    with (site.home / "output").open("a") as output:
        options = {"cwd": site.home.parent, "env": environment, "stdout": output, "stderr": output}
        site.schedulers.append(subprocess.Popen(["bash", "-ec", script], **options))
    return site.schedulers[-1]


def test_make_run_and_the_readmes_next_steps_show_the_example(tmp_path):
    """This environment stands in for the one that `make run` would install."""
    for name, target in {"Makefile": ROOT / "Makefile", "examples": ROOT / "examples", ".venv": sys.prefix}.items():
        (tmp_path / name).symlink_to(target)
    with Site(tmp_path / ".home") as site:
        address(site, shell(site, "exec make --old-file=install run PORT=0"))
        run = site.finished(site.wait(lambda: site.runs("example_orders"))[0])
        site.wait(lambda: shell(site, blocks(README, "sh")[1]).wait() == 0)  # a new minute's run may have no log yet
        assert "Log in as admin" in site.output()
        assert re.search(rf"example_orders .*{re.escape(run.run_id)}.* success", site.output())


def test_the_readmes_own_dag_is_tried_and_then_scheduled(tmp_path):
    with Site(tmp_path / "tradewind") as site:
        site.write("hello.py", *blocks(README, "python"))
        address(site, shell(site, blocks(README, "sh")[2]))
        assert "Hello, world, on " in site.output()
        run = site.finished(site.wait(lambda: site.runs("hello"))[0])
        assert (run.run_type, run.state) == ("scheduled", "success")
        assert f"Hello, world, on {run.logical_date:%Y-%m-%d}." in site.log(run, "greet")
