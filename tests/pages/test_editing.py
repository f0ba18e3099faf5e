"""The pages that edit variables, connections, pools and users, and the audit log that they write to."""

import json

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE
from tradewind.model.records import ConnectionRecord, VariableRecord
from tradewind.service import secrets
from tradewind.store import pools, users
from tradewind.store import secrets as stored

pytestmark = pytest.mark.xdist_group("pages")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill(page, **fields):
    for name, text in fields.items():
        page.locator(f"dialog [name={name}]").fill(text)


def submit(page, **fields):
    fill(page, **fields)
    page.locator("dialog [data-submit]").click()
    expect(page.locator("dialog[open]")).to_have_count(0)


def refusal(page, status, **fields):
    page.expected_errors.append(str(status))
    fill(page, **fields)
    page.locator("dialog [data-submit]").click()
    return expect(page.locator("dialog [role=alert]"))


def upload(page, name, text):
    page.locator("dialog [name=file]").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    )


def row(page, text):
    return page.locator("tbody tr", has_text=text)


def test_a_variable_is_added_edited_and_deleted_with_markup_staying_text(server, page):
    key = f"a/b?{HOSTILE}"
    page.goto("variables")
    press(page, "Add variable")
    submit(page, key=key, value=f"\n</textarea>{HOSTILE}\n", description=HOSTILE)
    expect(row(page, key)).to_contain_text(f"</textarea>{HOSTILE}")
    press(page, f"Edit {key}")
    submit(page, description="")
    assert server.site.read(stored.get_variable, key) == VariableRecord(key, f"\n</textarea>{HOSTILE}\n")
    press(page, f"Delete {key}")
    submit(page)
    expect(row(page, key)).to_have_count(0)
    assert server.site.read(stored.get_variable, key) is None


def test_saving_a_variable_keeps_its_hidden_secret_and_its_line_ends(server, page):
    records = [
        VariableRecord("kept_json", '{"host": "a", "password": "s3cr3t"}'),
        VariableRecord("kept_crlf", "a\r\nb"),
    ]
    server.site.do(secrets.put_variables, records)
    page.goto("variables?q=kept_")
    press(page, "Edit kept_json")
    expect(page.locator("dialog [name=value]")).to_have_value('{"host": "a", "password": "***"}')
    assert "s3cr3t" not in page.content()
    submit(page, value='{"host": "b", "password": "***"}')
    press(page, "Edit kept_crlf")
    submit(page, description="From Windows")
    assert json.loads(server.site.read(secrets.variable, "kept_json").value) == {"host": "b", "password": "s3cr3t"}
    assert server.site.read(secrets.variable, "kept_crlf").value == "a\r\nb"


def test_adding_a_variable_does_not_replace_one(server, page):
    server.site.do(secrets.put_variables, [VariableRecord("taken", "old")])
    page.goto("variables")
    press(page, "Add variable")
    refusal(page, 409, key="taken", value="new").to_contain_text("exists already")
    expect(page.locator("dialog [name=value]")).to_have_value("new")
    assert server.site.read(secrets.variable, "taken").value == "old"


def test_variables_are_imported_searched_and_deleted_together(server, page):
    server.site.do(secrets.put_variables, [VariableRecord("batch_a", "old"), VariableRecord("apart", "stays")])
    page.goto("variables")
    press(page, "Import")
    upload(page, "mine.json", "{")
    refusal(page, 400).to_contain_text("mine.json is not valid JSON")
    upload(page, "mine.env", "\ufeffbatch_a=new\r\nbatch_b=2\r\n")
    submit(page)
    assert [server.site.read(secrets.variable, key).value for key in ("batch_a", "batch_b")] == ["old", "2"]
    page.get_by_role("searchbox").fill("batch")
    expect(page.locator("tbody td.name")).to_have_text(["batch_a", "batch_b"])
    page.get_by_label("Select all").check()
    page.locator(".bulk").get_by_role("button", name="Delete").click()
    expect(page.locator("dialog li")).to_have_text(["batch_a", "batch_b"])
    submit(page)
    assert {"batch_a", "batch_b", "apart"} & set(server.site.read(stored.variable_keys)) == {"apart"}


def test_a_connections_secrets_never_reach_the_page_and_survive_an_edit(server, page):
    page.goto("connections")
    press(page, "Add connection")
    fields = {"conn_id": "lake", "conn_type": "postgres", "host": "db", "password": " hunter2", "description": HOSTILE}
    refusal(page, 400, **fields, port="99999").to_contain_text("up to 65535")
    refusal(page, 400, port="5432", extra="[1]").to_contain_text("JSON object")
    submit(page, extra='{"token": "t0ps3cret"}', database="sales")
    expect(row(page, "lake")).to_contain_text(HOSTILE)
    for address in ("connections", "connections/edit?conn_id=lake"):
        sent = page.request.get(address).text()
        assert "lake" in sent and "hunter2" not in sent and "t0ps3cret" not in sent
    press(page, "Edit lake")
    submit(page, host="db2")
    expected = {**fields, "host": "db2", "port": 5432, "schema": "sales", "extra": '{"token": "t0ps3cret"}'}
    assert server.site.read(secrets.connection, "lake") == ConnectionRecord(**expected)
    press(page, "Delete lake")
    submit(page)
    assert not server.site.read(stored.has_connection, "lake")


def test_imported_connections_replace_others_when_asked_to(server, page):
    server.site.do(secrets.put_connections, [ConnectionRecord(conn_id="shop", conn_type="http", host="old")])
    page.goto("connections")
    press(page, "Import")
    upload(page, "all.yaml", "shop: mysql://me:pw@new:3306/shop")
    page.get_by_label("Replace those").check()
    submit(page)
    expect(row(page, "shop")).to_contain_text("me@new:3306/shop")


def test_a_pool_is_added_resized_and_deleted(server, page):
    page.goto("pools")
    expect(page.get_by_role("button", name="Delete default_pool")).to_be_disabled()
    press(page, "Add pool")
    refusal(page, 409, name="default_pool").to_contain_text("exists already")
    submit(page, name="gpus", slots="4", description=HOSTILE)
    expect(row(page, "gpus")).to_contain_text("0 of 4")
    press(page, "Edit gpus")
    page.get_by_label("Deferred tasks keep").check()
    submit(page, slots="-1")
    expect(row(page, "gpus")).to_contain_text("0 of unlimited")
    assert server.site.read(pools.get, "gpus").include_deferred
    press(page, "Delete gpus")
    submit(page)
    expect(row(page, "gpus")).to_have_count(0)


def test_a_viewer_sees_how_full_pools_are_and_is_offered_no_change(open_page):
    page = open_page(role="Viewer")
    page.goto("pools")
    expect(row(page, "default_pool").locator("progress")).not_to_have_attribute("value", "0")
    expect(page.locator("[data-dialog*=pools], [data-select]")).to_have_count(0)


def test_a_user_is_added_given_a_role_and_deleted(server, page):
    page.goto("users")
    press(page, "Add user")
    submit(page, username="ada", first_name=HOSTILE, password="first password")
    ada = server.visitor(auth=("ada", "first password"))
    assert ada.get("api/v2/variables").status_code == 403
    press(page, "Edit ada")
    page.get_by_label("Op", exact=True).check()
    submit(page)
    expect(row(page, HOSTILE).locator(".tag")).to_have_text(["Op", "Viewer"])
    assert ada.get("api/v2/variables").status_code == 200
    press(page, "Delete ada")
    submit(page)
    assert ada.get("api/v2/variables").status_code == 401


@pytest.mark.parametrize("box", ["Admin", "May log in"])
def test_an_administrator_cannot_lock_themselves_out(server, page, box):
    page.goto("users")
    expect(page.get_by_role("button", name="Delete admin", exact=True)).to_be_disabled()
    press(page, "Edit admin")
    page.locator("dialog").get_by_label(box, exact=True).uncheck()
    refusal(page, 400).to_contain_text("another administrator")
    assert server.post("users/delete", data={"target": "ADMIN"}).status_code == 400
    admin = server.site.read(users.get, "admin")
    assert (admin.active, admin.roles) == (True, ("Admin",))


def test_the_audit_log_shows_a_change_as_it_happens_and_is_filtered(server, page):
    page.goto("audit")
    page.get_by_role("searchbox").fill("admin audited")
    expect(page.get_by_text("No events found")).to_be_visible()
    server.post("variables/new", data={"key": f"audited{HOSTILE}", "value": "private"}).raise_for_status()
    expect(row(page, "post_variable")).to_contain_text(f"audited{HOSTILE}")
    assert "private" not in page.content()
    page.get_by_label("Before").fill("2020-01-01")
    expect(page.get_by_text("No events found")).to_be_visible()


def test_a_dags_audit_log_holds_its_events_alone(server, page):
    server.site.dag("audited", 'with DAG("audited", schedule=None): EmptyOperator(task_id="a")')
    server.site.loaded("audited")
    server.patch("api/v2/dags/audited", json={"is_paused": True}).raise_for_status()
    page.goto("dags/audited/audit")
    expect(page.locator("tbody tr")).to_have_count(1)
