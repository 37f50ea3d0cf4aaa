import importlib

import django
import pytest


@pytest.mark.skipif(django.VERSION >= (6, 0), reason="this Django has tasks")
def test_an_older_django_imports_the_package_and_is_told_what_the_back_end_needs():
    package = importlib.import_module("django_reactor.tasks")
    with pytest.raises(AttributeError, match=r"needs Django 6\.0"):
        _ = package.Backend
