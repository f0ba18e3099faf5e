"""A real OpenID provider, and a site behind a reverse proxy that takes a prefix off its paths."""

import json
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
from uv import find_uv_bin

from tests.server import PASSWORD, Server
from tests.site import Site
from tradewind.service import users
from tradewind.store import users as stored

pytestmark = pytest.mark.xdist_group("single_sign_on")  # one server for the module

PREFIX = "/flows"

# In an environment of its own, because the last release for Python 3.11 needs an older Authlib than Tradewind's.
PACKAGES = ["--with=oidc-provider-mock==0.3.4", "--with=authlib==1.6.5"]
PROVIDER = """
import oidc_provider_mock, werkzeug.serving
server = werkzeug.serving.make_server("127.0.0.1", 0, oidc_provider_mock.app(require_nonce=True), threaded=True)
print(server.server_port, flush=True)
server.serve_forever()
"""


class Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        forwarded = {"For": "127.0.0.1", "Host": self.headers["Host"], "Prefix": PREFIX, "Proto": "http"}
        headers = [(name, value) for name, value in self.headers.items() if name != "Host"]
        headers += [(f"X-Forwarded-{name}", value) for name, value in forwarded.items()]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = self.server.upstream + self.path.removeprefix(PREFIX)
        reply = httpx.request(
            self.command, url, headers=headers, content=body, trust_env=False, verify=False, timeout=60
        )
        self.send_response_only(reply.status_code)
        for header in reply.headers.multi_items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply.content)

    do_POST = do_GET


@contextmanager
def provider(site):
    uv = [find_uv_bin(), "run", "--quiet", "--no-project", "--isolated", "--python", sys.executable, *PACKAGES]
    environment = {**site.env, "AUTHLIB_INSECURE_TRANSPORT": "1"}
    with subprocess.Popen([*uv, "python", "-c", PROVIDER], env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


@contextmanager
def reverse_proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, kwargs={"poll_interval": 0.02}).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("web") / "home"
    with Site(home, NO_PROXY="127.0.0.1") as site, provider(site) as issuer, reverse_proxy() as proxy:
        site.configure(
            webserver__enable_proxy_fix=True,
            oidc__issuer=issuer,
            oidc__client_id="tradewind",
            oidc__client_secret="dummy",
            oidc__groups_claim="realm.groups",
            oidc__roles_mapping=json.dumps({"data": ["op"], "staff": "Viewer"}),
        )
        with Server(site) as server:
            server.issuer, server.front = issuer, f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
            proxy.upstream = server.url
            yield server


def authorize(server, subject, groups, **claims):
    """A browser that the provider has accepted, and the address that it is sent back to."""
    browser = server.visitor(base_url=server.front)
    claims = {"preferred_username": subject, "realm": {"groups": groups}, **claims}
    browser.put(f"{server.issuer}/users/{subject}", json=claims).raise_for_status()
    at_provider = browser.get("/login/oidc", params={"next": f"{PREFIX}/logout"}).headers["Location"]
    assert "code_challenge_method=S256" in at_provider
    return browser, browser.post(at_provider, data={"sub": subject}).headers["Location"]


def sign_on(server, *arguments, **claims):
    browser, callback = authorize(server, *arguments, **claims)
    return browser, browser.get(callback)


def test_groups_become_roles_at_every_login(server):
    first, reply = sign_on(server, "ada", ["data", "staff", "chess"], given_name="Ada")
    assert reply.headers["Location"] == f"{PREFIX}/logout"
    user = server.site.read(stored.get, "ada")
    assert (user.roles, user.first_name, user.password_hash) == (("Op", "Viewer"), "Ada", None)
    assert first.get("/api/v1/variables").status_code == 200

    sign_on(server, "ada", "staff")
    assert [first.get(f"/api/v1/{path}").status_code for path in ("variables", "pools")] == [403, 200]
    assert sign_on(server, "ada", [])[1].status_code == 403
    assert first.get("/api/v1/pools").status_code == 403


def test_a_person_with_no_role_is_not_let_in(server):
    _, reply = sign_on(server, "guest", ["chess"])
    assert (reply.status_code, server.site.read(stored.get, "guest")) == (403, None)


def test_a_name_at_the_provider_does_not_take_over_a_local_user(server):
    browser, reply = sign_on(server, "namesake", ["staff"], preferred_username="Admin")
    assert (reply.status_code, browser.get("/api/v1/pools").status_code) == (403, 401)
    assert server.site.read(stored.get, "admin").roles == ("Admin",)


def test_an_imported_user_is_claimed_only_by_a_verified_address(server):
    server.site.do(users.create, "imported", email="grace@example.com")
    assert sign_on(server, "grace", ["staff"], email="grace@example.com")[1].status_code == 403
    browser, _ = sign_on(server, "grace", ["staff"], email="grace@example.com", email_verified=True)
    assert "logged in as imported" in browser.get("/").text


def test_a_callback_works_once_and_only_in_the_browser_that_began(server):
    browser, callback = authorize(server, "alan", ["staff"])
    other, _ = authorize(server, "alan", ["staff"])
    copy = server.visitor(cookies=dict(browser.cookies))
    found = [client.get(callback).status_code for client in (server.visitor(), other, browser, copy)]
    assert found == [400, 401, 303, 401]


def test_a_password_login_works_through_the_proxy(server):
    browser = server.visitor(base_url=server.front, headers={"Origin": server.front.removesuffix(PREFIX)})
    assert f'href="{PREFIX}/login/oidc' in browser.get("/", follow_redirects=True).text
    page = browser.post("/login", data={"username": "admin", "password": PASSWORD}, follow_redirects=True)
    assert (str(page.url), "logged in as admin" in page.text) == (f"{server.front}/", True)


def test_a_forged_address_does_not_escape_the_throttle(server):
    client = server.visitor(base_url=server.front, auth=("nobody", "guess"))
    found = [client.get("/api/v1/pools", headers={"X-Forwarded-For": f"127.0.1.{n}"}).status_code for n in range(6)]
    assert found == [401] * 5 + [429]
