import base64
from xml.etree import ElementTree

import pytest

from tests.site import Site

LABEL = 'say "\\N" &amp; <b>'


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("drawn") / "home") as site:
        source = f"""
            from airflow.utils.edgemodifier import Label
            from airflow.utils.task_group import TaskGroup
            with DAG("etl", schedule=None):
                first = py("first")
                with TaskGroup("load"):
                    first >> Label({LABEL!r}) >> BashOperator.partial(task_id="copy").expand(bash_command=["true"])
        """
        site.dag("etl", source)
        yield site


def test_a_pipe_gets_dot_and_text_can_be_asked_for(drawn):
    assert '"first" -> "load.copy"' in drawn.cli("dags", "show", "etl").stdout
    assert drawn.cli("dags", "show", "etl", "-o", "text").stdout.splitlines() == [
        "etl",
        f"  first PythonOperator -> load.copy ({LABEL})",
        "  load/",
        "    copy [ ] BashOperator",
    ]


def test_a_saved_picture_has_the_format_of_its_name_and_labels_stay_text(drawn, tmp_path):
    for name in ("etl.svg", "etl.PNG"):
        drawn.cli("dags", "show", "etl", "--save", tmp_path / name)
    texts = {each.text for each in ElementTree.parse(tmp_path / "etl.svg").iterfind(".//{*}text")}
    assert texts == {"first", "load", "copy [ ]", LABEL}
    assert (tmp_path / "etl.PNG").read_bytes().startswith(b"\x89PNG")


def test_imgcat_prints_an_inline_image(drawn):
    printed = drawn.cli("dags", "show", "etl", "--imgcat").stdout
    assert base64.b64decode(printed.removeprefix("\033]1337;File=inline=1:")).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["etl", "-s", "etl.doc"], "End its name in .svg"), (["etl", "-s", "a.png", "--imgcat"], "only one of")],
)
def test_what_cannot_be_drawn_is_refused(drawn, tmp_path, arguments, message):
    assert message in drawn.cli("dags", "show", *arguments, check=False, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_a_trial_is_drawn_with_the_state_of_each_task(drawn, tmp_path):
    drawn.dag("bad", 'with DAG("bad", schedule=None): py("a", lambda: 1 / 0) >> py("b")')
    done = drawn.cli("dags", "test", "bad", "--save-dagrun", tmp_path / "run.svg", check=False)
    texts = {each.text for each in ElementTree.parse(tmp_path / "run.svg").iterfind(".//{*}text")}
    assert (done.returncode, texts) == (1, {"a: failed", "b: upstream_failed"})
    assert 'label="copy [ ]: 1 success" fillcolor=' in drawn.cli("dags", "test", "etl", "--show-dagrun").stdout


def test_a_trial_that_could_not_be_saved_does_not_start(drawn):
    done = drawn.cli("dags", "test", "etl", "--save-dagrun", "run.doc", check=False)
    assert "End its name in .svg" in done.stderr
    assert "first" not in done.stderr
