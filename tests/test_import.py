"""The package can be imported, and reactors defined, before Django is set up."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.matrix_skip


def python(code):
    variables = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_reactor_defined_before_setup_runs_in_a_project_with_no_redis_settings():
    printed = python("""
        import django
        from django.conf import settings
        from django.core.management import call_command
        from django_reactor import *

        class Double(Reactor):
            number: int
            double = step(lambda self, number: number * 2, limits=[Lock("one")])
            approval = interrupt()

            class Meta:
                returns = "double"

        print(settings.configured)
        settings.configure(
            INSTALLED_APPS=["django_reactor"],
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        )
        django.setup()
        call_command("check")
        call_command("migrate", verbosity=0)
        run = Double(number=2).run(key="k").resume("approval", None).wait()
        print(run.reactor, run.value, run.undo().status, Double(number=1).run().halt().status)
    """)
    assert printed == [
        "False",
        "System check identified no issues (0 silenced).",
        "__main__.Double 4 undone halted",
    ]


def test_signals_and_test_helpers_can_be_imported_with_no_settings():
    printed = python("""
        import django_reactor.signals, django_reactor.testing
        from django.conf import settings
        print(settings.configured)
    """)
    assert printed == ["False"]


def test_runs_can_have_a_database_to_themselves_in_a_project_without_time_zones():
    printed = python("""
        import django
        from django.conf import settings
        from django.core.management import call_command
        from django.db import transaction
        from django_reactor import *

        memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        settings.configure(
            INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django_reactor"],
            DATABASES={"default": {**memory}, "runs": {**memory}},
            DJANGO_REACTOR={"DATABASE": "runs"},
            USE_TZ=False,
        )
        django.setup()
        call_command("migrate", "auth", verbosity=0)
        call_command("migrate", database="runs", verbosity=0)
        from django.contrib.auth.models import Group
        from django_reactor.models import Execution

        class Team(Reactor):
            name: str

            @step(atomic=True)
            def create(self, name):
                group = Group.objects.create(name=name)
                return Failure("no") if name == "bad" else group

        print(Team(name="good").run().value, Team(name="bad").run().trace[0].status)
        with transaction.atomic():
            Team(name="abandoned").start()
            transaction.set_rollback(True)
        print(Group.objects.count(), Execution.objects.count())
    """)
    assert printed == ["good failed", "1 2"]
