"""Addresses of the admin's pages, and what a person would read on them."""

import re
from html import unescape

from django.urls import reverse
from django.utils.html import strip_tags

from django_reactor.admin.consent import Consent
from django_reactor.models import Execution
from django_reactor.state import stamps


def url(page, *args):
    return reverse(f"admin:django_reactor_execution_{page}", args=args)


def text_of(response):
    assert response.status_code == 200
    return " ".join(unescape(strip_tags(response.content.decode())).split())


def listed(client, **query):
    return [run.id for run in client.get(url("changelist"), query).context["cl"].result_list]


def form_of(response):
    """The hidden fields of a confirmation."""
    fields = {}
    for name, value in re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', response.text):
        fields.setdefault(name, []).append(unescape(value))
    return fields


def say_yes(client, question, **data):
    address = question.wsgi_request.get_full_path()
    return client.post(address, {**form_of(question), **data}, follow=True)


def confirm(client, address, **data):
    return say_yes(client, client.get(address), **data)


def yes(*runs):
    """What a confirmation of these runs would send now, whether or not one is offered."""
    rows = Execution.objects.filter(id__in=[run.id for run in runs])
    return {"post": "yes", "shown": str(Consent.to({row.id: stamps.of(row) for row in rows}))}


def select(client, action, *runs, post=None, **data):
    """Choose an action in the list. With `post="yes"` it is confirmed."""
    chosen = {"action": action, "_selected_action": [run.id for run in runs]}
    answer = yes(*runs) if post else {"index": 0}
    return client.post(url("changelist"), {**chosen, **answer, **data}, follow=True)
