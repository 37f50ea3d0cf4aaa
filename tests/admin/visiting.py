"""Addresses of the admin's pages, and what a person would read on them."""

from html import unescape

from django.urls import reverse
from django.utils.html import strip_tags


def url(page, *args):
    return reverse(f"admin:django_reactor_execution_{page}", args=args)


def text_of(response):
    assert response.status_code == 200
    return " ".join(unescape(strip_tags(response.content.decode())).split())


def listed(client, **query):
    return [run.id for run in client.get(url("changelist"), query).context["cl"].result_list]


def select(client, action, *runs, **data):
    """Choose an action in the list. With `post="yes"` it is confirmed."""
    chosen = {"action": action, "_selected_action": [run.id for run in runs]}
    return client.post(url("changelist"), {**chosen, **data}, follow=True)
