from importlib import import_module
from pkgutil import iter_modules

from django.apps import AppConfig, apps
from django.core import checks
from django.utils.module_loading import module_has_submodule
from django.utils.translation import gettext_lazy as _

from django_reactor.checks import check_reactors, check_settings
from django_reactor.definition import registry
from django_reactor.definition.queues import task_queues


class ReactorConfig(AppConfig):
    name = "django_reactor"
    verbose_name = _("Reactors")

    def ready(self) -> None:
        from django_reactor.observability import listeners

        listeners.connect()
        if task_queues():
            from django_reactor.tasks import finishing

            finishing.listen()
        import_module("django_reactor.client.bulk")  # Any worker may be given one of its runs.
        _import_reactors()
        checks.register(check_settings, "django_reactor")
        checks.register(check_reactors, "django_reactor")


def _import_reactors() -> None:
    for app in apps.get_app_configs():
        if app.module and module_has_submodule(app.module, "reactors"):
            _import_tree(f"{app.name}.reactors")
    # Names the reactors that were defined before the apps were loaded, and finds clashes now.
    registry.all_plans()


def _import_tree(name: str) -> None:
    # Not pkgutil.walk_packages, which swallows the import errors of packages.
    for module in iter_modules(getattr(import_module(name), "__path__", ())):
        is_test = module.name in ("tests", "conftest") or module.name.startswith("test_")
        if not is_test and module.name != "__main__":
            _import_tree(f"{name}.{module.name}")
