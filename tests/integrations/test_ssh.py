import os
import time
from base64 import b64decode

import pytest

from tradewind.integrations.ssh import host_keys
from tradewind.integrations.ssh.hook import SSHHook
from tradewind.integrations.ssh.operator import SSHOperator
from tradewind.integrations.ssh.sftp import SFTPHook, SFTPOperator, SFTPSensor
from tradewind.sdk.exceptions import AirflowException, AirflowSkipException

pytestmark = pytest.mark.xdist_group("ssh")


@pytest.fixture(autouse=True)
def _server(sshd, connect, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    connect("box", sshd.connection())


def run(command, **arguments):
    return b64decode(SSHOperator(task_id="run", ssh_conn_id="box", command=command, **arguments).execute({}))


def transfer(operation, local, remote, **arguments):
    paths = {"local_filepath": local, "remote_filepath": remote}
    return SFTPOperator(task_id="move", ssh_conn_id="box", operation=operation, **paths, **arguments).execute({})


def test_all_output_arrives_however_much_goes_to_errors():
    command = r'head -c 3000000 /dev/zero >&2; cat; printf "$GREETING\306"'
    assert run(command, environment={"GREETING": "hello"}) == b"hello\xc6"


def test_the_exit_code_fails_or_skips_the_task():
    with pytest.raises(AirflowException, match="exited with code 3"):
        run("exit 3")
    with pytest.raises(AirflowSkipException):
        run("exit 3", skip_on_exit_code=3)


def test_a_silent_command_times_out():
    with pytest.raises(AirflowException, match="Raise cmd_timeout"):
        run("sleep 60", cmd_timeout=0.1, get_pty=True)


def test_a_changed_host_key_is_refused_unless_that_is_allowed(sshd, connect, tmp_path):
    run("true")
    sshd.change_host_key()
    with pytest.raises(AirflowException, match=f"has changed.*{host_keys.remembered()}"):
        run(f"touch {tmp_path}/ran")
    with pytest.raises(AirflowException, match="has changed"):
        transfer("put", __file__, tmp_path / "ran")
    assert not (tmp_path / "ran").exists()
    connect("box", sshd.connection(allow_host_key_change="true"))
    assert run("echo in") == b"in\n"


def test_a_pinned_key_of_any_type_must_match(sshd, connect):
    connect("box", sshd.connection(host_key=(sshd.folder / "second_host.pub").read_text()))
    assert run("echo in") == b"in\n"
    connect("box", sshd.connection(host_key=(sshd.folder / "user.pub").read_text()))
    with pytest.raises(AirflowException, match="correct the connection's host_key"):
        run("true")


def test_a_strict_connection_needs_the_host_to_be_known(sshd, connect, tmp_path):
    connect("box", sshd.connection(no_host_key_check=False))
    with pytest.raises(AirflowException, match="is not known"):
        run("true")
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sshd.port} {(sshd.folder / 'host.pub').read_text()}")
    assert run("echo in") == b"in\n"


def test_the_private_key_can_be_in_the_connection(sshd, connect):
    connect("box", sshd.connection(key_file=None, private_key=(sshd.folder / "user").read_text()))
    assert SSHHook("box").test_connection()[0]
    connect("box", sshd.connection(key_file=None, private_key="nonsense"))
    assert "private_key of connection 'box' cannot be read" in SSHHook("box").test_connection()[1]


def test_a_folder_goes_there_and_back_and_is_deleted(tmp_path):
    here, there, back = tmp_path / "here", tmp_path / "far/away/there", tmp_path / "new/back"
    (here / "inner").mkdir(parents=True)
    (here / "inner/é $x.bin").write_bytes(content := os.urandom(100_000))
    transfer("put", here, there, create_intermediate_dirs=True)
    transfer("GET", back, there, create_intermediate_dirs=True)
    assert (back / "inner/é $x.bin").read_bytes() == content
    (there / "link").symlink_to(here)
    transfer("delete", None, there)
    assert not there.exists()
    assert (here / "inner").exists()


def test_a_failed_download_names_the_file_and_keeps_the_old_one(tmp_path):
    (kept := tmp_path / "kept").write_text("yesterday")
    with pytest.raises(AirflowException, match=r"could not get .*missing"):
        transfer("get", kept, tmp_path / "missing")
    assert kept.read_text() == "yesterday"
    assert not list(tmp_path.glob(".*.part"))


def test_the_hook_lists_and_describes_files(tmp_path):
    (tmp_path / "a.csv").write_text("abc")
    with SFTPHook(ssh_hook=SSHHook("box")) as hook:
        assert hook.get_files_by_pattern(str(tmp_path), "*.csv") == ["a.csv"]
        assert hook.describe_directory(str(tmp_path))["a.csv"]["size"] == 3
        assert not hook.path_exists(f"{tmp_path}/b.csv")


def test_the_sensor_waits_for_a_matching_file_that_is_new_enough(tmp_path):
    folder = tmp_path / "inbox"
    wanted = {"path": str(folder), "file_pattern": "*.csv", "newer_than": "2024-01-01"}
    sensor = SFTPSensor(task_id="wait", sftp_conn_id="box", python_callable=lambda files_found: 1, **wanted)
    assert not sensor.poke({})
    folder.mkdir()
    (folder / "old.csv").touch()
    os.utime(folder / "old.csv", (0, 0))
    assert not sensor.poke({})
    (folder / "new.csv").touch()
    assert sensor.poke({}).xcom_value == {"files_found": [f"{folder}/new.csv"], "decorator_return_value": 1}


def test_a_dag_runs_a_command_waits_for_its_file_and_fetches_it(sshd, site, tmp_path):
    site.env |= {"AIRFLOW_CONN_BOX": sshd.connection(), "HOME": str(tmp_path), "SSH_AUTH_SOCK": ""}
    site.dag(
        "remote",
        """
        from airflow.contrib.operators.sftp_operator import SftpOperator
        from airflow.contrib.operators.ssh_operator import SSHOperator
        from airflow.providers.sftp.sensors.sftp import SFTPSensor

        with DAG("remote", schedule=None, default_args={"ssh_conn_id": "box", "sftp_conn_id": "box"}):
            made, fetched = str(NOTES / "made"), str(NOTES / "fetched")
            (
                SSHOperator(task_id="make", command="echo {{ dag.dag_id }} | tee " + made)
                >> SFTPSensor(task_id="wait", path=made)
                >> SftpOperator(task_id="get", operation="get", remote_filepath=made, local_filepath=fetched)
            )
        """,
    )
    site.start()
    run = site.run("remote")
    assert site.notes("fetched") == ["remote"]
    assert (b64decode(site.xcom(run, "make")), site.xcom(run, "make", "ssh_exit")) == (b"remote\n", 0)


def test_the_server_is_asked_to_end_a_command_that_timed_out(sshd, tmp_path):
    with pytest.raises(AirflowException, match="timed out"):
        run(f"trap 'touch {tmp_path}/ended' TERM; sleep 8 & wait", cmd_timeout=1)
    deadline = time.monotonic() + 10
    refusal = "session signalling requires privilege separation"  # what OpenSSH logs of that request, for root
    while not ((tmp_path / "ended").exists() or refusal in (sshd.folder / "log").read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_host_cannot_add_words_to_a_proxy_command():
    with pytest.raises(ValueError, match="is not a host"):
        run("true", remote_host="127.0.0.1 -v")


def test_the_hook_can_be_told_to_refuse_new_hosts():
    with pytest.raises(AirflowException, match="is not known"):
        SSHHook("box", no_host_key_check=False).get_conn()


def test_known_hosts_may_have_markers_and_a_revoked_key_is_refused(sshd, tmp_path):
    (file := tmp_path / ".ssh/known_hosts").parent.mkdir()
    key = (sshd.folder / "host.pub").read_text()
    file.write_text(f"# at work\n@cert-authority *.example.com {key}[127.0.0.1]:{sshd.port} {key}")
    assert run("echo in") == b"in\n"
    assert not host_keys.remembered().exists()
    file.write_text(f"{file.read_text()}@revoked * {key}")
    with pytest.raises(AirflowException, match="revoked"):
        run("true")
