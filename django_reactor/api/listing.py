"""Filters and pages."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError as DjangoValidationError
from django.db.models import Q, QuerySet
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request

from django_reactor.api.serializers import RUN_KINDS
from django_reactor.inspection import search
from django_reactor.inspection.search import Listing, Runs
from django_reactor.statuses import ElementStatus, Status, StepStatus

_BY_INDEX = ("reactor", "status__in", "created_at__gte", "created_at__lt", "search")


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

    def within_reach(self, runs: Listing, request: Request, view: Any) -> Runs:
        """All that this page can need, so that no more are read."""
        size, cursor = self.get_page_size(request), self.decode_cursor(request)
        if not size or self.get_ordering(request, runs.base, view) != ("-id",):
            return runs.queryset
        if cursor is None:
            return runs.first(size + 1)
        if cursor.position is not None:
            try:
                runs = runs.bounded("gt" if cursor.reverse else "lt", UUID(str(cursor.position)))
            except ValueError:
                raise NotFound(self.invalid_cursor_message) from None
        return runs.first(cursor.offset + size + 1, ascending=cursor.reverse)


class Filter(serializers.Serializer[Any]):
    """Query parameters. The `source` of each field is its lookup."""

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        self.is_valid(raise_exception=True)
        return rows.filter(**self.validated_data)


def _any_of(choices: list[str]) -> serializers.ListField:
    child = serializers.ChoiceField(choices)
    return serializers.ListField(child=child, source="status__in", required=False, max_length=20)


def _fits_any_time_zone(moment: datetime) -> None:
    if moment.year not in search.YEARS:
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
    search = serializers.CharField(
        required=False,
        max_length=2000,
        help_text="What a run is about, as in Order 1006. Or an id, a key or a correlation id.",
    )

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """By all that `listing` leaves."""
        self.is_valid(raise_exception=True)
        return rows.filter(**{k: v for k, v in self.validated_data.items() if k not in _BY_INDEX})

    def listing(self, rows: Runs) -> Listing:
        self.is_valid(raise_exception=True)
        name, statuses, since, until, text = map(self.validated_data.get, _BY_INDEX)
        runs = Listing(rows).between(since, until)
        runs = runs.of_reactor(name) if name else runs
        if statuses is None:
            # It excludes nothing, and lets SQLite use all of the index for each exposed reactor.
            runs = runs.where(Q(status__in=Status.values))
        else:
            runs = runs.with_status(statuses)
        return search.matching(runs, text) if text else runs


class StepFilter(Filter):
    path = serializers.CharField(required=False)
    action = serializers.CharField(required=False)
    status = _any_of(StepStatus.values)


class ElementFilter(Filter):
    map = serializers.UUIDField(source="map_id", required=False)
    path = serializers.CharField(source="map__path", required=False)
    status = _any_of(ElementStatus.values)
