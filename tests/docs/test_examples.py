"""Runs each page's Python examples in order, as one module, and then the tests that they define.

Each recipe is run alone. The README and the tutorial build a project of their own:
`test_package.py` follows those.
"""

import sys
from types import ModuleType

import pytest
from django.contrib import admin
from opentelemetry import trace

from django_reactor.definition import registry
from django_reactor.models import Execution
from django_reactor.signals import run_status_changed
from tests.docs.pages import PAGES, README, RECIPES, TUTORIAL

pytestmark = pytest.mark.matrix_skip

WITH_EXAMPLES = [
    page
    for page in PAGES
    if page.examples("python") and page.path not in (README.path, RECIPES.path, TUTORIAL.path)
]


@pytest.fixture
def module(monkeypatch):
    """A module for examples, whose registrations do not outlast the test."""
    monkeypatch.setattr(registry, "_plans", {plan.name: plan for plan in registry.all_plans()})
    monkeypatch.setitem(admin.site._registry, Execution, admin.site.get_model_admin(Execution))
    monkeypatch.setattr(run_status_changed, "receivers", list(run_status_changed.receivers))
    # A process can set its provider only once.
    monkeypatch.setattr(trace, "set_tracer_provider", lambda provider: provider.shutdown())
    monkeypatch.setitem(sys.modules, "manual", ModuleType("manual"))
    return sys.modules["manual"]


def run(page, example, module):
    # The padding makes a traceback show the page's own lines.
    exec(compile("\n" * example.line + example.code, page.path, "exec"), vars(module))


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=str)
def test_a_pages_examples_work(page, module, transactional_db, redis):
    for example in page.examples("python"):
        run(page, example, module)
    for name, test in list(vars(module).items()):
        if name.startswith("test_"):
            test(db=None)


@pytest.mark.parametrize("recipe", RECIPES.examples("python"), ids=lambda x: f"line {x.line}")
def test_each_of_the_recipes_is_a_whole_program(recipe, module, transactional_db):
    run(RECIPES, recipe, module)
