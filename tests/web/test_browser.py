"""Logins, forged requests and size limits, on a site with a path prefix, TLS and a trusted origin."""

import ipaddress
import socket
import ssl
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.server import PASSWORD, Server
from tests.site import PATIENCE, Site

pytestmark = pytest.mark.xdist_group("browser")  # one server for the module

LOGIN = {"username": "admin", "password": PASSWORD}
FRIEND, STRANGER = "https://portal.example", "https://stranger.example"


def certify(folder):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


def trust(site):
    return ssl.create_default_context(cafile=site.home / "cert.pem")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("web") / "home") as site:
        cert, key = certify(site.home)
        site.configure(
            webserver__web_server_ssl_cert=cert,
            webserver__web_server_ssl_key=key,
            webserver__base_url="https://flows.example/team/",
            api__access_control_allow_origins=FRIEND,
            api__access_control_allow_methods="GET, POST",
            api__access_control_allow_headers="authorization, content-type",
            api__auth_backends="airflow.api.auth.backend.default",
            api__max_body_megabytes=1,
        )
        with Server(site, verify=trust(site)) as server:
            yield server


@pytest.fixture
def browser(server):
    client = server.visitor()
    client.post("/login", data=LOGIN)
    return client


def test_the_site_answers_over_tls_with_or_without_its_prefix(server):
    assert server.url.startswith("https://")
    assert server.url.endswith("/team")
    for base in (server.url, server.url.removesuffix("/team")):
        assert server.get(f"{base}/api/v1/pools").status_code == 200
        assert server.get(f"{base}/api/v1/pools/none").json()["status"] == 404


def test_the_backend_that_opens_airflow_to_all_opens_nothing(server):
    assert server.visitor().get("/api/v1/pools").status_code == 401


@pytest.mark.parametrize(("version", "other"), [(1, 2), (2, 1)])
def test_each_version_has_its_own_openapi_document(server, version, other):
    document = server.visitor().get(f"/api/v{version}/openapi.json").json()
    assert document["servers"] == [{"url": "/team"}]
    assert document["paths"][f"/api/v{version}/pools"]["get"]["security"] == [{"Basic": []}, {"Bearer": []}]
    assert not [path for path in document["paths"] if path.startswith(f"/api/v{other}")]


def test_a_visitor_is_sent_to_log_in_and_back(server):
    client = server.visitor()
    page = client.get("/logout?a=1", follow_redirects=True)
    assert 'name="next" value="/team/logout?a=1"' in page.text
    assert 'action="/team/login"' in page.text
    reply = client.post("/login", data={**LOGIN, "next": "/team/logout?a=1"})
    assert reply.headers["Location"] == "/team/logout?a=1"
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/team"} <= set(reply.headers["Set-Cookie"].split("; "))
    assert "logged in as admin" in client.get("/").text


def test_a_wrong_password_shows_the_form_again(server):
    reply = server.visitor().post("/login", data={"username": "nobody", "password": "wrong"})
    assert (reply.status_code, "Set-Cookie" in reply.headers) == (401, False)
    assert "The username or the password is wrong." in reply.text


def test_logging_out_takes_a_post_and_kills_copies_of_the_cookie(server, browser):
    copy = server.visitor(cookies=dict(browser.cookies))
    browser.get("/logout")
    assert copy.get("/api/v2/pools").status_code == 200
    browser.post("/logout")
    assert not browser.cookies
    assert copy.get("/api/v2/pools").status_code == 401


@pytest.mark.parametrize(
    "destination",
    [
        STRANGER,
        "//stranger.example",
        "/\\stranger.example",
        "/team/\r\nX: 1",
        "javascript:alert(1)",
        "/other",
        "/team/%2e./x",
    ],
)
def test_a_login_leads_only_within_the_site(server, destination):
    assert server.visitor().post("/login", data={**LOGIN, "next": destination}).headers["Location"] == "/team/"


def test_text_stays_text_under_a_strict_policy(server):
    server.add_user("<script>", "Viewer")
    pages = [server.get("/login", params={"next": '"><script>'}), server.get("/", auth=("<script>", PASSWORD))]
    for page in pages:
        assert "&lt;script&gt;" in page.text
        assert "<script>" not in page.text
    for reply in [*pages, server.get("/api/v1/pools/<script>")]:
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'self';")
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize(
    "headers",
    [{"Origin": STRANGER}, {"Origin": "null"}, {"Origin": "https://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_another_sites_page_changes_nothing(server, browser, headers):
    assert browser.post("/api/v1/pools", json={"name": "forged", "slots": 1}, headers=headers).status_code == 403
    assert browser.post("/logout", headers=headers).status_code == 403
    assert server.visitor().post("/login", data=LOGIN, headers=headers).status_code == 403
    assert browser.get("/api/v1/pools/forged").status_code == 404


def test_the_sites_own_pages_and_trusted_ones_may_change_things(server, browser):
    for number, origin in enumerate([server.url.removesuffix("/team"), "https://flows.example", FRIEND]):
        reply = browser.post("/api/v1/pools", json={"name": f"p{number}", "slots": 1}, headers={"Origin": origin})
        assert reply.status_code == 200


@pytest.mark.parametrize(("origin", "allowed"), [(FRIEND, FRIEND), (STRANGER, None)])
def test_only_trusted_origins_pass_a_preflight(server, origin, allowed):
    asked = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    reply = server.visitor().options("/api/v1/pools", headers=asked)
    assert (reply.is_success, reply.headers.get("Access-Control-Allow-Origin")) == (bool(allowed), allowed)


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    plain = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), PATIENCE)
    with trust(server.site).wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        connection.sendall(b"POST /api/v1/variables HTTP/1.1\r\nHost: test\r\nContent-Length: 9000000000\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_oversized_body_is_refused_whether_or_not_it_states_its_length(server):
    body = b'{"key": "big", "value": "' + b"x" * 2**20 + b'"}'
    for content in (body, iter([body])):
        reply = server.post("/api/v1/variables", content=content, headers={"Content-Type": "application/json"})
        assert (reply.status_code, reply.json()["status"]) == (413, 413)
    assert server.get("/api/v1/variables/big").status_code == 404
    assert server.post("/auth/token", json={**LOGIN, "password": "x" * 2**17}).status_code == 413


def test_a_refused_login_does_not_repeat_the_password(server):
    reply = server.post("/auth/token", json={"password": "hunter2"})
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", "username"])
    assert "hunter2" not in reply.text
