"""Helpers for testing reactors, under pytest-django or `TestCase`, with no Redis and no worker."""

from django_reactor.testing.draining import drain, eager
from django_reactor.testing.mocking import StepMock, mock_step
from django_reactor.testing.rollbacks import assert_rolls_back
from django_reactor.testing.traces import assert_trace

__all__ = ["StepMock", "assert_rolls_back", "assert_trace", "drain", "eager", "mock_step"]
