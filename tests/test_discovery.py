"""Start-up imports the `reactors` module or package of each installed app."""

import sys
from importlib import invalidate_caches

import pytest
from django.apps import apps

from django_reactor import DefinitionError
from django_reactor.definition import registry


def defining(name, body="pass"):
    return f"from django_reactor import *\nclass {name}(Reactor):\n    {body}\n"


@pytest.fixture
def install(tmp_path, monkeypatch, settings):
    """Start up with an app of these files, and return the names of the reactors found."""
    monkeypatch.setattr(registry, "_plans", {})
    monkeypatch.syspath_prepend(tmp_path)

    def install(files):
        for name, text in {"__init__.py": "", **files}.items():
            path = tmp_path / "acme" / "billing" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        invalidate_caches()
        settings.INSTALLED_APPS = ["django_reactor", "acme.billing"]
        assert apps.ready
        return [plan.name for plan in registry.all_plans()]

    yield install
    for module in [name for name in sys.modules if name.partition(".")[0] == "acme"]:
        del sys.modules[module]


def test_module_is_found_and_named_after_the_apps_label(install):
    assert install({"reactors.py": defining("Invoice")}) == ["billing.Invoice"]


def test_package_is_searched_to_any_depth_except_for_tests(install):
    files = {
        "reactors/__init__.py": defining("Top"),
        "reactors/refunds.py": defining("Refund"),
        "reactors/deep/__init__.py": "",
        "reactors/deep/er.py": defining("Deep"),
        "reactors/test_refunds.py": "raise AssertionError",
        "reactors/tests/__init__.py": "raise AssertionError",
    }
    assert install(files) == ["billing.Deep", "billing.Refund", "billing.Top"]


def test_package_needs_no_init_file(install):
    assert install({"reactors/refunds.py": defining("Refund")}) == ["billing.Refund"]


def test_app_with_no_reactors_is_fine(install):
    assert install({}) == []


def test_reactor_defined_while_apps_load_gets_its_apps_label(install):
    assert install({"__init__.py": defining("Early")}) == ["billing.Early"]


@pytest.mark.parametrize("file", ["reactors.py", "reactors/one.py", "reactors/deep/__init__.py"])
def test_import_error_is_shown(install, file):
    with pytest.raises(ModuleNotFoundError, match="no_such_library"):
        install({file: "import no_such_library"})


def test_mistake_in_a_definition_stops_start_up(install):
    with pytest.raises(DefinitionError, match="Step 'pay' in Invoice"):
        install({"reactors.py": defining("Invoice", "pay = step(lambda self, unknown: None)")})


def test_two_reactors_of_one_name_stop_start_up(install):
    files = {"reactors/a.py": defining("Invoice"), "reactors/b.py": defining("Invoice")}
    with pytest.raises(DefinitionError, match=r"b\.Invoice and .*a\.Invoice.*Meta\.name"):
        install(files)
