import os
import re
import signal
import socket
import stat

import httpx
import psutil
import pytest

from tests.server import PASSWORD, Server, address
from tests.site import PATIENCE, Site
from tradewind.settings import Settings


def start(site, **options):
    known = site.output().count("Listening on")
    process = site.spawn("standalone", **options)
    return process, address(site, process, known)


def password(site):
    return site.wait(lambda: re.findall(r"with the password (\w+)", site.output()))[0]


def status(site, url):
    reply = httpx.get(f"{url}/api/v1/users", auth=("admin", password(site)), timeout=PATIENCE, trust_env=False)
    return reply.status_code


def server_of(process):
    return next(each for each in psutil.Process(process.pid).children() if "webserver" in each.cmdline())


def test_the_first_start_makes_an_admin_and_keeps_the_site_private(site, tmp_path):
    process, url = start(site, umask=0)
    assert status(site, url) == 200
    listening = {each.laddr for one in site.processes() for each in one.net_connections() if each.status == "LISTEN"}
    assert [f"http://{host}:{port}" for host, port in listening] == [url]
    assert url.startswith("http://127.0.0.1:")
    state = site.home / ".tradewind"
    modes = [
        stat.S_IMODE((state / name).stat().st_mode) for name in ("", "fernet.key", "tradewind.db", "tradewind.db-wal")
    ]
    assert modes == [0o700, 0o600, 0o600, 0o600]
    site.stop(process)
    site.wait(lambda: not site.processes())

    assert status(site, start(site)[1]) == 200
    assert site.output().count("with the password") == 1
    with Site(tmp_path / "other") as other:
        start(other)
        assert password(other) != password(site)
        assert (other.home / ".tradewind/fernet.key").read_text() != (state / "fernet.key").read_text()


def test_ctrl_c_lets_tasks_finish_while_the_server_still_answers(site):
    site.dag("slow", 'with DAG("slow", schedule=None): py("t", lambda: (note("began"), wait_for("go")))')
    process, url = start(site, start_new_session=True)
    run = site.trigger("slow")
    site.wait(lambda: site.notes("began"))
    os.killpg(process.pid, signal.SIGINT)
    site.wait(lambda: "Waiting for 1 running" in site.output())
    assert status(site, url) == 200
    site.signal("go")
    assert process.wait(PATIENCE) == 0
    assert site.finished(run).state == "success"
    site.wait(lambda: not site.processes())


def test_a_killed_server_comes_back_and_a_killed_standalone_takes_it_along(site):
    process, url = start(site)
    assert status(site, url) == 200
    server_of(process).kill()
    assert status(site, url) == 200
    server = server_of(process)
    process.kill()
    site.wait(lambda: server not in site.processes())
    socket.create_server(("127.0.0.1", httpx.URL(url).port)).close()
    site.wait(lambda: not site.processes())


def test_the_server_alone_logs_requests_by_their_forwarded_address_and_stops_cleanly(site):
    log, pid = site.home / "access.log", site.home / "pid"
    with Server(site, "--proxy-headers", "-A", log, "--pid", pid, "-w", 4) as server:
        server.get("/api/v1/pools", headers={"X-Forwarded-For": "127.0.0.9"})
        assert pid.read_text() == f"{server.process.pid}\n"
        site.stop(server.process)
    assert '127.0.0.9:0 - "GET /api/v1/pools HTTP/1.1" 200' in log.read_text()
    assert not pid.exists()


def test_deny_all_leaves_only_browsers_and_a_wildcard_origin_never_gets_their_login(site):
    site.configure(api__auth_backends="airflow.api.auth.backend.deny_all", api__access_control_allow_origins="*")
    with Server(site) as server:
        browser, foreign = server.visitor(), {"Origin": "https://stranger.example"}
        login = {"username": "admin", "password": PASSWORD}
        token = browser.post("/auth/token", json=login, headers=foreign).json()["access_token"]
        assert server.get("/api/v2/pools").status_code == 401
        assert browser.get("/api/v2/pools", headers={"Authorization": f"Bearer {token}"}).status_code == 401
        browser.post("/login", data=login)
        reply = browser.get("/api/v2/pools", headers=foreign)
        assert (reply.status_code, reply.headers.get("Access-Control-Allow-Credentials")) == (200, None)
        assert browser.post("/api/v2/pools", json={"name": "p", "slots": 1}, headers=foreign).status_code == 403


@pytest.mark.parametrize("command", ["standalone", "api-server"])
def test_a_port_that_is_taken_is_named_and_nothing_starts(site, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = site.cli(command, "-p", port, check=False)
    assert (done.returncode, site.processes()) == (1, [])
    assert f"Error: Port {port} on 127.0.0.1 is in use." in done.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api__ssl_cert": "cert.pem"}, "both a certificate and a key"),
        ({"api__ssl_cert": __file__, "api__ssl_key": __file__}, "Give a PEM certificate"),
        ({"api__port": 70000}, "from 0 to 65535"),
        ({"oidc__issuer": "http://127.0.0.1:1", "oidc__client_id": "x", "oidc__default_role": "Veiwer"}, "'Viewer'"),
    ],
)
def test_a_setting_that_the_server_cannot_use_stops_the_start(site, settings, message):
    site.configure(**settings)
    done = site.cli("standalone", check=False, timeout=PATIENCE)
    assert (done.returncode, message in done.stderr) == (1, True)


@pytest.mark.parametrize(("name", "host"), [("airflow.cfg", "127.0.0.1"), ("tradewind.cfg", "0.0.0.0")])
def test_the_host_that_airflow_generates_does_not_open_the_server(tmp_path, name, host):
    (tmp_path / name).write_text("[webserver]\nweb_server_host = 0.0.0.0\n")
    assert Settings(tmp_path, [tmp_path / name]).host == host
