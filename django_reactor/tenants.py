"""The built-in propagator for django-tenants."""

import json
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, cast

from django.apps import apps
from django.conf import settings
from django.db import connections
from django.db.models import Q

from django_reactor.propagators import Propagator

NAME = "tenant"


def in_use() -> bool:
    return hasattr(settings, "TENANT_MODEL") and apps.is_installed("django_tenants")


def scope_of(surroundings: str | None) -> str:
    """What keeps the keys of a run's tenant apart from those of others."""
    schema = json.loads(surroundings or "{}").get(NAME)
    return f"@{schema}" if schema and schema != _utils().get_public_schema_name() else ""


def visible() -> Q:
    """The runs that a request may be shown. In the public schema that is all of them."""
    if not in_use() or (schema := Tenant().capture()) == _utils().get_public_schema_name():
        return Q()
    has_one = f'{{"{NAME}":'  # It is stored first.
    return Q(surroundings__startswith=has_one + json.dumps(schema)) | ~Q(
        surroundings__startswith=has_one
    )


def leave(database: Any) -> None:
    """Put a connection back in the public schema. No statement shows that it has left that."""
    schema = getattr(database, "schema_name", None)
    if schema and in_use() and schema != _utils().get_public_schema_name():
        database.set_schema_to_public()


def _utils() -> Any:
    return import_module("django_tenants.utils")


class Tenant(Propagator[str]):
    def __init__(self) -> None:
        self._utils = _utils()
        self._tenant: object = None

    @property
    def _connection(self) -> Any:
        return connections[self._utils.get_tenant_database_alias()]

    def capture(self) -> str:
        return str(self._connection.schema_name)

    def restore(self, value: str) -> AbstractContextManager[object]:
        utils = self._utils
        tenant = self._tenant = self._tenant or self._find(value)
        enter = utils.tenant_context if tenant else utils.schema_context
        return cast(AbstractContextManager[object], enter(tenant or value))

    def _find(self, schema: str) -> object:
        if self._connection.schema_name == schema:
            return self._connection.tenant
        tenant = self._utils.get_tenant_model()._base_manager.filter(schema_name=schema).first()
        # PostgreSQL would pass over a missing schema, and use the public one's tables.
        if tenant is None and not self._utils.schema_exists(schema):
            raise LookupError(f"The tenant {schema!r}, in which this run began, has been deleted.")
        return tenant
