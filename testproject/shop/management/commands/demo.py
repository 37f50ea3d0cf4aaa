"""`manage.py demo`: a tour of the shop's sagas, on a real database and worker."""

import logging
import secrets
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError

from django_reactor import WaitTimeout
from testproject.shop.management.demo.narrator import Narrator
from testproject.shop.management.demo.scenes import Scenes
from testproject.shop.management.demo.workers import WORKER_LOG, worker

_ON_RQ = "The worker takes its jobs from django-rq, on the Redis at REDIS_URL."
_ON_THE_DATABASE = "The worker needs only the database. Set REDIS_URL to have it use django-rq."
_FAREWELL = """
To see these runs in the admin, with one more that was cut off and is left for you to undo:

    make serve

Open http://127.0.0.1:8000/admin/django_reactor/execution/
and sign in as admin, with the password {password}"""


class Command(BaseCommand):
    help = "Run checkouts that succeed, fail, crash and wait, and show what each leaves behind."

    def handle(self, *args: str, **options: Any) -> None:
        call_command("migrate", verbosity=0)
        # The demo reports its aborted runs itself.
        logging.getLogger("django_reactor").setLevel(logging.ERROR)
        self.stdout.write(_ON_RQ if settings.REDIS_URL else _ON_THE_DATABASE)
        scenes = Scenes(Narrator(self))
        with worker():
            scenes.success()
            scenes.failure_in_a_map()
            scenes.failure_side_by_side()
            scenes.ctrl_c()
            try:
                scenes.fan_out()
                scenes.killed_worker()
                scenes.approval()
            except WaitTimeout as error:
                raise CommandError(f"{error} The worker's log is {WORKER_LOG}.") from None
            scenes.aborted_run()
        self.stdout.write(_FAREWELL.format(password=_new_admin_password()))


def _new_admin_password() -> str:
    password = secrets.token_hex(6)
    admin, _ = User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)
    admin.set_password(password)
    admin.save()
    return password
