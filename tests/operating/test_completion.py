import subprocess
import sys
from pathlib import Path

from tests.service.conftest import History

PRESS_TAB = """
eval "$(tradewind completion bash)"
COMP_WORDS=(tradewind "$@") COMP_CWORD=$#
_tradewind_completion tradewind
echo "${COMPREPLY[@]}"
"""


def complete(site, *words):
    environment = {**site.env, "PATH": f"{Path(sys.executable).parent}:{site.env['PATH']}"}
    done = subprocess.run(["bash", "-c", PRESS_TAB, "bash", *words], env=environment, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.split()


def test_bash_completes_commands_options_and_dag_ids(site):
    assert complete(site, "rot") == ["rotate-fernet-key"]
    assert complete(site, "db", "clean", "--dr") == ["--dry-run"]
    assert complete(site, "nonsense", "x") == complete(site, "dags", "trigger", "") == []
    assert not (site.home / ".tradewind").exists()
    site.do(lambda db: [History(db).dag(dag_id=name) for name in ("etl", "other")])
    assert complete(site, "dags", "trigger", "e") == ["etl"]
