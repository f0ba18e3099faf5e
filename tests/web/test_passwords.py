import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server import PASSWORD, Server
from tradewind.service import users
from tradewind.store import tables

pytestmark = pytest.mark.xdist_group("passwords")  # one server for the module

POOLS = "/api/v1/pools"


def bearer(server, token):
    return server.visitor(headers={"Authorization": f"Bearer {token}"})


def token_for(server, username):
    reply = server.visitor().post("/auth/token", json={"username": username, "password": PASSWORD})
    assert reply.status_code == 201
    return reply.json()["access_token"]


def browser_of(server, username):
    client = server.visitor()
    assert client.post("/login", data={"username": username, "password": PASSWORD}).status_code == 303
    return client


def every_way_in(server, username):
    clients = [
        server.as_user(username, "Viewer"),
        bearer(server, token_for(server, username)),
        browser_of(server, username),
    ]
    assert statuses(clients) == [200] * 3
    return clients


def statuses(clients):
    return [client.get(POOLS).status_code for client in clients]


@pytest.mark.parametrize("header", ["", "Basic", "Basic !!", "Basic bm8gY29sb24=", "Bearer", "Bearer tw_x", "Digest x"])
def test_credentials_that_prove_nothing_get_401(server, header):
    reply = server.visitor().get(POOLS, headers={"Authorization": header})
    assert (reply.status_code, reply.json()["status"]) == (401, 401)
    assert reply.headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_password_may_hold_accents_and_colons(server, encoding):
    server.site.do(users.create, f"Zoë-{encoding}", roles=["viewer"], password_hash=users.hash_password("é:ü"))
    header = base64.b64encode(f"zoë-{encoding}:é:ü".encode(encoding)).decode()
    assert server.visitor().get(POOLS, headers={"Authorization": f"Basic {header}"}).status_code == 200


def test_a_new_password_ends_every_login_at_once(server):
    clients = every_way_in(server, "renewed")
    server.site.cli("users", "reset-password", "-u", "renewed", "-p", "another")
    assert statuses([*clients, server.visitor(auth=("renewed", "another"))]) == [401, 401, 401, 200]


def test_a_deleted_users_logins_do_not_pass_to_a_namesake(server):
    clients = every_way_in(server, "leaver")
    server.site.do(users.delete, "leaver")
    assert statuses(clients) == [401] * 3
    server.add_user("leaver", "Admin")
    assert statuses(clients[1:]) == [401] * 2


def test_losing_a_role_or_being_deactivated_takes_effect_at_once(server):
    clients = every_way_in(server, "demoted")
    server.site.do(users.update, "demoted", roles=[])
    assert statuses(clients) == [403] * 3
    server.site.do(users.update, "demoted", active=False)
    assert statuses(clients) == [401] * 3


def test_tokens_are_listed_and_revoked_one_by_one(server):
    server.add_user("robot", "Viewer")
    made = server.site.cli("tokens", "create", "-u", "robot", "-n", "deploys").stdout.strip()
    clients = [bearer(server, token) for token in (made, token_for(server, "robot"), token_for(server, "robot"))]
    assert statuses(clients) == [200] * 3
    listed = server.site.json("tokens", "list", "-u", "robot")
    assert [row["name"] for row in listed] == ["deploys", None, None]
    server.site.cli("tokens", "revoke", listed[0]["id"])
    assert clients[1].delete("/auth/token").status_code == 204
    assert statuses(clients) == [401, 401, 200]


def test_the_store_holds_no_password_and_no_token(server):
    token = token_for(server, "admin")
    stored = b"".join(path.read_bytes() for path in server.site.store.folder.glob("tradewind.db*") if path.is_file())
    assert b"$argon2id$" in stored
    assert PASSWORD.encode() not in stored
    assert token.encode() not in stored
    assert [(each.owner, each.event) for each in server.site.read(lambda db: db.execute(tables.audit.select()).all())][
        -1:
    ] == [("admin", "login")]


def test_guesses_are_throttled_even_if_sent_together_and_even_if_right(server):
    right = server.as_user("guessed", "Viewer")
    assert right.get(POOLS).status_code == 200
    with ThreadPoolExecutor(12) as pool:
        found = list(pool.map(lambda number: right.get(POOLS, auth=("guessed", str(number))).status_code, range(12)))
    assert set(found) == {401, 429}
    assert found.count(401) <= 6  # two are hashed at a time
    refused = right.get(POOLS)
    assert refused.status_code == 429
    assert 0 < int(refused.headers["Retry-After"]) <= 60
    assert right.post("/auth/token", json={"username": "GUESSED", "password": PASSWORD}).status_code == 429
    assert server.get(POOLS).status_code == 200


def test_a_token_expires_and_auth_backends_can_only_take_ways_in_away(site):
    site.configure(api_auth__jwt_expiration_time=2, api__auth_backends="airflow.api.auth.backend.kerberos_auth")
    with Server(site) as server:
        client = bearer(server, token_for(server, "admin"))
        assert statuses([client, server, server.visitor()]) == [200, 401, 401]
        site.wait(lambda: client.get(POOLS).status_code == 401)
        assert "kerberos_auth, which has no effect" in site.output()
