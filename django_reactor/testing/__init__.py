"""Helpers for testing reactors, under pytest-django or `TestCase`, with no Redis and no worker."""

from django_reactor.testing.draining import drain

__all__ = ["drain"]
