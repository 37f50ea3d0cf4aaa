"""The queues that the project's code names."""

from django_reactor.conf import config
from django_reactor.definition.registry import all_plans


def declared_queues() -> list[str]:
    return sorted({plan.meta.queue or config().queue for plan in all_plans()})
