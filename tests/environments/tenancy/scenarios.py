"""What the tests have two tenants do. Their rows have the same primary keys."""

import asyncio

from asgiref.sync import sync_to_async
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, connections
from django.test import Client
from django.urls import reverse
from django_tenants.utils import tenant_context

from django_reactor import Run
from django_reactor.storage.sessions.desks import Desk
from tests.environments.tenancy.customers.models import Customer
from tests.environments.tenancy.notes.models import Note
from tests.environments.tenancy.notes.reactors import Copy, CopyAll


def migrate():
    call_command("migrate_schemas", shared=True, run_syncdb=True, verbosity=0)
    User.objects.create_superuser("ann")
    for name in ("red", "blue"):
        tenant = Customer(schema_name=name, name=name.title())
        tenant.save(verbosity=0)
        with tenant_context(tenant):
            with connection.schema_editor() as editor:
                editor.create_model(Note)
            Note.objects.bulk_create(Note(text=f"{name} {n}") for n in (1, 2))


def texts(tenant):
    with tenant_context(tenant):
        return sorted(Note.objects.values_list("text", flat=True))


def tour():
    """For a worker that the test has started."""
    red, blue = Customer.objects.order_by("pk")
    runs = {}
    for tenant in (red, blue):
        with tenant_context(tenant):
            runs[tenant] = CopyAll(title=1).run(key="the same")
    assert [run.wait(120).status for run in runs.values()] == ["paused", "paused"]
    assert texts(red) == ["copy of red 1", "copy of red 2", "red 1", "red 2"]

    with tenant_context(blue):
        run = runs[red].resume("approval", 2, background=True).wait(120)
        assert run.value == ("red 1 for Red", "red 2")
        assert run.inputs["title"].text == "red 1"
        assert [note.text for note in run.results["copies"]] == ["copy of red 1", "copy of red 2"]
        _sees_only(runs[blue], runs[red])
        assert run.undo(background=True).wait(120).status == "undone"
    assert texts(red) == ["red 1", "red 2"]
    assert len(texts(blue)) == 4

    with tenant_context(red):
        assert Run.get(runs[blue].id).undo().status == "undone"
        assert connection.schema_name == "red"
    assert texts(blue) == ["blue 1", "blue 2"]


def _sees_only(own, other):
    browser = Client()
    browser.force_login(User.objects.get())
    found = [*Run.find(about=Note.objects.get(pk=1))]
    assert (own in found, other in found) == (True, False)
    admin = reverse("admin:django_reactor_execution_changelist")
    for page in (admin, f"{admin}?q=Note+1", "/api/runs/", "/api/runs/?search=1"):
        text = browser.get(page).text
        assert (str(own.id) in text, str(other.id) in text) == (True, False), page
    assert browser.get(f"/api/runs/{other.id}/").status_code == 404


def async_view():
    red = Customer.objects.get(schema_name="red")

    async def view():
        await sync_to_async(lambda: connection.set_tenant(red))()  # As the middleware does.
        note = await Note.objects.aget(pk=1)
        run = await Copy(note=note).arun()
        await sync_to_async(connections.close_all)()
        return run.value.text

    assert asyncio.run(view()) == "copy of red 1"


def deleted_tenant():
    blue = Customer.objects.get(schema_name="blue")
    with tenant_context(blue):
        run = Copy(note=1).run()
    blue.delete(force_drop=True)
    [failure] = run.undo().rollback_failures
    assert "has been deleted" in failure.reason, failure


def desk_is_cleared():
    """As after a receiver or a job that chose a schema, and did not leave it."""
    desk = Desk.new()
    with desk.in_use():
        connections["default"].set_schema("red")
        desk.clear()
        assert connections["default"].schema_name == "public"
