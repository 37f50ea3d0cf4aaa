from tests.settings import *  # noqa: F403

TASKS = {
    "default": {"BACKEND": "django_reactor.tasks.Backend", "QUEUES": ["default", "other"]},
    "second": {"BACKEND": "django_reactor.tasks.Backend"},
}
