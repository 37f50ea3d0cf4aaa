from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _

from django_reactor.checks import check_reactors, check_settings
from django_reactor.definition.discovery import import_reactors


class ReactorConfig(AppConfig):
    name = "django_reactor"
    verbose_name = _("Reactors")

    def ready(self) -> None:
        from django_reactor.observability import receivers

        receivers.connect()
        import_reactors()
        checks.register(check_settings, "django_reactor")
        checks.register(check_reactors, "django_reactor")
