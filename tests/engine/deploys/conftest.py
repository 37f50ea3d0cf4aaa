import sys
from types import ModuleType

import pytest

from django_reactor.definition import registry
from tests.engine.deploys.versions import source


@pytest.fixture
def deploy(db, monkeypatch, settings):
    """Replace this process's version of a reactor module, as a restart would."""
    settings.DJANGO_REACTOR = {"DEPLOY_GRACE": 0.5}
    registry.all_plans()
    monkeypatch.setattr(registry, "_plans", dict(registry._plans))

    def deploy(edits=None, name="shipping"):
        for stored in [stored for stored in registry._plans if stored.startswith(f"{name}.")]:
            del registry._plans[stored]
        module = ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source(edits or {}), vars(module))
        return module

    return deploy
