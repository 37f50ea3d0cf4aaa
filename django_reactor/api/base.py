"""What both viewsets share: transactions, errors, links and the answer to accepted work."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from typing import Any

from django.db import connections, transaction
from django.http import HttpRequest, HttpResponseBase
from django.urls import NoReverseMatch, reverse
from django.utils.module_loading import import_string
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from rest_framework import status
from rest_framework.exceptions import APIException
from rest_framework.pagination import BasePagination
from rest_framework.parsers import BaseParser, FormParser, MultiPartParser
from rest_framework.renderers import BrowsableAPIRenderer
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from django_reactor.api.parsers import BoundedJSONParser, refusal_of_length
from django_reactor.api.serializers import RunSerializer
from django_reactor.client.run import Run
from django_reactor.errors import (
    CodeMismatch,
    InsideTransaction,
    InvalidState,
    KeyConflict,
    WaitTimeout,
)

_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+)"?\s*(?:[,;]|$)', re.IGNORECASE)


class Conflict(APIException):
    status_code = status.HTTP_409_CONFLICT
    default_code = "conflict"


class BaseViewSet(GenericViewSet[Any]):
    #: Those of a subclass apply on top of the built-in rules.
    permission_classes: Sequence[Any] = ()
    parser_classes: Sequence[type[BaseParser]] = (BoundedJSONParser, FormParser, MultiPartParser)
    filter_backends: Sequence[Any] = ()
    pagination_class: type[BasePagination] | None = None
    run_serializer_class: type[RunSerializer] = RunSerializer
    #: The most seconds for which `Prefer: wait` may hold a request.
    max_wait = 10
    #: The one action of this route. Unlike `action`, it is also set for OPTIONS and for forms.
    operation = ""

    if find_spec("drf_spectacular"):
        schema = import_string("django_reactor.api.openapi.ReactorSchema")()

    @classmethod
    def route(cls, method: str, action: str, **attributes: Any) -> Any:
        # The browsable API heads a page with it, as in "Run Undo".
        suffix = None if action in ("retrieve", "root") else action.capitalize()
        view: Any = cls.as_view({method: action}, operation=action, suffix=suffix, **attributes)
        # Each action is one transaction of its own, which must commit before anyone waits for it.
        for alias in connections:
            view = transaction.non_atomic_requests(alias)(view)
        return never_cache(sensitive_post_parameters()(sensitive_variables()(view)))

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        return refusal_of_length(request) or super().dispatch(request, *args, **kwargs)

    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """A browser has to GET a form before it can POST it."""
        is_browsing = isinstance(request.accepted_renderer, BrowsableAPIRenderer)
        if is_browsing and request.method == "GET":
            return self.form_page()
        return super().http_method_not_allowed(request, *args, **kwargs)

    def form_page(self) -> Response:
        return Response({"detail": "Nothing has been done yet. POST the form below."})

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, InvalidState | KeyConflict):
            exc = Conflict(str(exc))
        elif isinstance(exc, CodeMismatch):
            exc = Conflict("The code that this run needs is not deployed here.")
        with ExitStack() as savepoints:
            # Under ATOMIC_REQUESTS, DRF dooms any open transaction. None of those is this view's.
            for connection in connections.all(initialized_only=True):
                if connection.in_atomic_block and isinstance(exc, APIException):
                    savepoints.enter_context(transaction.atomic(connection.alias))
            return super().handle_exception(exc)

    def link(self, route: str, /, **kwargs: Any) -> str:
        """The address of another route, with this one's prefix, namespace and version."""
        match = self.request.resolver_match
        assert match is not None
        prefix = {key: value for key, value in self.kwargs.items() if key not in ("id", "name")}
        name, arguments = ":".join([*match.namespaces, route]), prefix | kwargs
        if scheme := self.request.versioning_scheme:
            # A version in the namespace is in the name already, and the scheme would repeat it.
            with suppress(NoReverseMatch):
                return scheme.reverse(name, kwargs=arguments, request=self.request)
        return self.request.build_absolute_uri(reverse(name, kwargs=arguments))

    def accepted(self, run: Run, *, status_only: bool = False) -> Response:
        headers = {"Location": self.link("run-detail", id=run.id)}
        if preference := _WAIT.search(self.request.headers.get("Prefer", "")):
            seconds = int(min(float(preference[1]), self.max_wait))
            # Inside a transaction that middleware opened, no worker could see the run yet.
            with suppress(InsideTransaction):
                try:
                    run.wait(seconds)
                except WaitTimeout:
                    run.refresh()
                headers["Preference-Applied"] = f"wait={seconds}"
        context = {**self.get_serializer_context(), "status_only": status_only}
        # A plain dict, or the browsable API would draw this serializer as the request's form.
        data = dict(self.run_serializer_class(run, context=context).data)
        return Response(data, status.HTTP_202_ACCEPTED, headers=headers)
