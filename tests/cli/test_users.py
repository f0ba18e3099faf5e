import getpass
import json

from tradewind.service import roles, users
from tradewind.store import tables


def audit_log(site):
    return site.read(lambda db: db.execute(tables.audit.select()).all())


def matches(site, username, password):
    return users.password_matches(site.read(users.get, username).password_hash, password)


def test_a_user_is_managed_with_airflows_flags(site):
    create = ["users", "create", "-u", "ada", "-f", "Ada", "-l", "L", "-e", "ada@example.com", "-r", "aDmIn"]
    assert site.cli(*create, "-p", "first").stdout == 'User "ada" created with role "Admin"\n'
    assert "exists already" in site.cli(*create, "-p", "second").stderr
    assert matches(site, "ada", "first")
    site.cli("users", "add-role", "-e", "ADA@example.com", "-r", "op")
    site.cli("users", "remove-role", "-u", "Ada", "-r", "admin")
    assert site.json("users", "list") == [
        {
            "id": "1",
            "username": "ada",
            "email": "ada@example.com",
            "first_name": "Ada",
            "last_name": "L",
            "roles": ["Op"],
        }
    ]
    printed = site.cli("users", "reset-password", "-u", "ada", "--use-random-password").stdout
    assert matches(site, "ada", printed.split()[-1])
    site.cli("users", "reset-password", "-u", "ada", input="typed\ntyped\n", start_new_session=True)
    assert matches(site, "ada", "typed")
    site.cli("users", "delete", "-u", "ada")
    assert site.json("users", "list") == []


def test_a_mistake_is_named_and_changes_nothing(site):
    for arguments, message in [
        ("users create -u ada -r Veiwer -p x", "Did you mean 'Viewer'?"),
        ("users create -u a:b -r Viewer -p x", "has a colon"),
        ("users create -u ada -r Viewer --password=", "The password is empty"),
        ("users delete", "one of --username and --email"),
        ("roles delete viewer", "Viewer is built in"),
        ("roles del-perms Viewer -r DAGs", "cannot lose can_read on DAGs"),
        ("roles add-perms Viewer -a can_fly -r DAGs", "no action 'can_fly'"),
        ("tokens revoke 7", "no token 7"),
    ]:
        done = site.cli(*arguments.split(), check=False)
        assert (bool(done.returncode), message in done.stderr) == (True, True), done.stderr
    assert audit_log(site) == []


def test_roles_and_users_come_back_from_their_exports(site, tmp_path):
    site.cli("roles", "create", "Team", "Empty")
    site.cli("roles", "add-perms", "team", "-a", "can_read", "can_edit", "-r", "DAG:etl", "dag runs")
    site.cli("roles", "del-perms", "Team", "-r", "DAG Runs", "-a", "can_edit")
    site.do(users.create, "ada", roles=["Team"], first_name="Ada")
    exported = {kind: site.cli(kind, "export", "-").stdout for kind in ("roles", "users")}
    assert json.loads(exported["roles"]) == [
        {"name": "Empty", "resource": "", "action": ""},
        {"name": "Team", "resource": "DAG Runs", "action": "can_read"},
        {"name": "Team", "resource": "DAG:etl", "action": "can_edit,can_read"},
    ]
    site.cli("db", "reset", "-y")
    for kind, text in exported.items():
        (tmp_path / "file.json").write_text(text, encoding="utf-8-sig")
        site.cli(kind, "import", tmp_path / "file.json")
        assert site.cli(kind, "export", "-").stdout == text


def test_a_deleted_role_does_not_return_to_its_users(site):
    site.do(roles.create, "Team")
    site.do(users.create, "ada", roles=["Team", "Viewer"])
    site.cli("roles", "delete", "team")
    site.do(roles.create, "Team")
    assert site.read(users.get, "ada").roles == ("Viewer",)


def test_commands_that_change_something_are_audited_without_their_secrets(site):
    site.dag("etl", 'with DAG("etl", schedule="@daily", start_date=START, catchup=False): py("t")')
    commands = {
        "db_migrate": "db migrate",
        "variables_set": "variables set token s3cret",
        "variables_delete": "variables delete token",
        "connections_add": "connections add db --conn-uri postgres://me:s3cret@127.0.0.1/x",
        "pools_set": "pools set p 1",
        "users_create": "users create -u ada -r Op -p s3cret",
        "dags_pause": "dags pause etl",
        "dags_trigger": 'dags trigger etl -r r1 -c {"a":"s3cret"}',
        "backfill_create": "backfill create --dag-id etl --from-date 2024-01-01 --to-date 2024-01-02",
        "backfill_cancel": "backfill cancel 1",
        "tasks_clear": "tasks clear etl --run-id r1 -y",
        "dags_delete": "dags delete etl -y",
    }
    for command in commands.values():
        site.cli(*command.split())
    log = audit_log(site)
    assert [row.event for row in log] == [f"cli_{event}" for event in commands]
    assert {row.owner for row in log} == {getpass.getuser()}
    assert (log[1].extra, log[7].dag_id, log[7].run_id) == ({"key": "token"}, "etl", "r1")
    assert "s3cret" not in repr(log)
