import sys
from importlib import import_module

import pytest

from tradewind import settings
from tradewind.sdk import plugins

PLUGIN = "from tradewind.sdk.plugins import AirflowPlugin\nclass Mine(AirflowPlugin):\n    name = {!r}\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "plugins"
    folder.mkdir()
    monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path))
    monkeypatch.syspath_prepend(folder)
    settings.current.cache_clear()
    yield folder
    settings.current.cache_clear()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]


def names():
    return sorted(plugin.name for plugin in plugins.loaded())


def test_a_plugin_is_the_class_that_dag_files_import(folder):
    (folder / "team").mkdir()
    (folder / "team/tools.py").write_text(PLUGIN.format("tools"))
    assert plugins.loaded() == [import_module("team.tools").Mine]


def test_files_that_cannot_be_imported_by_name_load_too(folder):
    for name in ("__init__", "json", "with.dot"):
        (folder / f"{name}.py").write_text(PLUGIN.format(name))
    assert names() == ["__init__", "json", "with.dot"]


def test_a_broken_plugin_harms_no_other(folder):
    (folder / "broken.py").write_text(PLUGIN.format("broken") + "raise SystemExit('no')")
    (folder / "nameless.py").write_text(PLUGIN.format(""))
    (folder / "sound.py").write_text(PLUGIN.format("sound"))
    assert names() == ["sound"]
    assert list(plugins.errors().values()) == ["SystemExit: no", "AirflowPluginException: The plugin Mine needs a name"]


def test_listeners_are_reported_as_unsupported(folder):
    (folder / "ears.py").write_text(PLUGIN.format("ears") + "    listeners = [object()]")
    assert "not supported yet" in plugins.errors()[str(folder / "ears.py")]


def test_a_plugin_may_ask_for_plugins_while_it_is_imported(folder):
    (folder / "curious.py").write_text(
        "from tradewind.sdk import plugins\nplugins.loaded()\n" + PLUGIN.format("curious")
    )
    import_module("curious")
    assert names() == ["curious"]


def test_installed_packages_offer_plugins(folder, tmp_path, monkeypatch):
    packages = tmp_path / "packages"
    (packages / "shipped-1.dist-info").mkdir(parents=True)
    (packages / "shipped-1.dist-info/METADATA").write_text("Name: shipped\nVersion: 1")
    (packages / "shipped-1.dist-info/entry_points.txt").write_text("[airflow.plugins]\nshipped = shipped_plugin:Mine")
    (packages / "shipped_plugin.py").write_text(PLUGIN.format("shipped"))
    monkeypatch.syspath_prepend(packages)
    assert names() == ["shipped"]


def test_files_that_airflowignore_lists_are_not_run(folder):
    (folder / ".airflowignore").write_text("retired\n")
    for name in ("retired", "current"):
        (folder / f"{name}.py").write_text(PLUGIN.format(name))
    assert names() == ["current"]
