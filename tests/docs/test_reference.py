"""The reference lists exactly what the source has."""

import inspect
import re

import pytest

import django_reactor
from django_reactor import ReactorError, checks
from django_reactor.conf import Settings
from django_reactor.statuses import AT_REST, Status
from tests.docs.pages import ROOT, Page

pytestmark = pytest.mark.matrix_skip


def rows(heading):
    """A section's table rows: the name in the first cell, and the other cells."""
    text = Page(ROOT / "docs/reference.md").text
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {
        name: [cell.strip(" `") for cell in cells.split("|")]
        for name, cells in re.findall(r"^\| `(.+?)` \|(.*)\|$", section, re.MULTILINE)
    }


def test_it_lists_every_setting():
    assert set(rows("Settings")) == {name.upper() for name in Settings.model_fields}


def test_it_lists_every_status_and_whether_a_wait_ends_there():
    listed = {status: cells[-1] == "yes" for status, cells in rows("Statuses").items()}
    assert listed == {status.value: status in AT_REST for status in Status}


def test_it_lists_every_error_with_its_base():
    exported = inspect.getmembers(django_reactor, inspect.isclass)
    bases = {
        name: "".join(base.__name__ for base in error.__bases__ if base is not ReactorError)
        for name, error in exported
        if ReactorError in error.__mro__[1:]
    }
    assert {name: cells[0] for name, cells in rows("Errors").items()} == bases


def test_it_lists_every_system_check():
    assert set(rows("System checks")) == set(re.findall(r'id="(.+?)"', inspect.getsource(checks)))
