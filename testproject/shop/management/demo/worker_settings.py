"""The shop's settings, with a lease so short that a takeover is soon over."""

from testproject.settings import *  # noqa: F403

DJANGO_REACTOR = {"LEASE": 3}
