"""Filters and pages."""

from datetime import MAXYEAR, MINYEAR, datetime
from typing import Any

from django.core.exceptions import ValidationError as DjangoValidationError
from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request

from django_reactor.api.serializers import RUN_KINDS
from django_reactor.statuses import ElementStatus, Status, StepStatus


class Pages(CursorPagination):
    ordering = "id"
    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 200

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        cursor = self.decode_cursor(request)
        try:
            # DRF hands the cursor's position to the ORM unchecked.
            if cursor and cursor.position is not None:
                queryset.model._meta.pk.clean(cursor.position, None)
                queryset.filter(pk__gt=cursor.position)
        except (DjangoValidationError, ValueError):
            raise NotFound(self.invalid_cursor_message) from None
        return super().paginate_queryset(queryset, request, view)


class RunPages(Pages):
    #: Ids sort by time.
    ordering = "-id"


class Filter(serializers.Serializer[Any]):
    """Query parameters. The `source` of each field is its lookup."""

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        self.is_valid(raise_exception=True)
        return rows.filter(**self.validated_data)


def _any_of(choices: list[str]) -> serializers.ListField:
    child = serializers.ChoiceField(choices)
    return serializers.ListField(child=child, source="status__in", required=False, max_length=20)


def _fits_any_time_zone(moment: datetime) -> None:
    if not MINYEAR < moment.year < MAXYEAR:
        raise serializers.ValidationError("The year must be from 2 to 9998.")


def _moment(lookup: str) -> serializers.DateTimeField:
    validators = [_fits_any_time_zone]
    return serializers.DateTimeField(source=lookup, required=False, validators=validators)


class RunFilter(Filter):
    reactor = serializers.CharField(required=False)
    status = _any_of(Status.values)
    kind = serializers.ChoiceField(RUN_KINDS, required=False)
    parent_id = serializers.UUIDField(required=False)
    created_after = _moment("created_at__gte")
    created_before = _moment("created_at__lt")


class StepFilter(Filter):
    path = serializers.CharField(required=False)
    action = serializers.CharField(required=False)
    status = _any_of(StepStatus.values)


class ElementFilter(Filter):
    map = serializers.UUIDField(source="map_id", required=False)
    path = serializers.CharField(source="map__path", required=False)
    status = _any_of(ElementStatus.values)
