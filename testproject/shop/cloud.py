"""A stand-in for a hosting provider. Its servers take a while to boot."""

from datetime import timedelta

from django.utils import timezone

from testproject.shop.models import Server

BOOT_TIME = timedelta(seconds=20)


def create(hostname: str, *, key: str) -> None:
    """Once for each `key`."""
    defaults = {"hostname": hostname, "boots_at": timezone.now() + BOOT_TIME}
    Server.objects.get_or_create(key=key, defaults=defaults)


def address(*, key: str) -> str | None:
    """None until it has booted."""
    server = Server.objects.get(key=key)
    return f"192.0.2.{server.pk % 256}" if server.boots_at <= timezone.now() else None


def destroy(*, key: str) -> None:
    Server.objects.filter(key=key).delete()
