"""A back end for Django 6's `django.tasks`: each task is a run of one step."""

import django

if django.VERSION >= (6, 0):
    from django_reactor.tasks.backend import Backend

    __all__ = ["Backend"]
else:

    def __getattr__(name: str) -> object:
        raise AttributeError(f"{__name__} has no {name}: django.tasks needs Django 6.0 or later.")
