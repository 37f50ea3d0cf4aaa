"""The endpoints. Give subclasses of these viewsets to `routing.routes`."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from rest_framework import status
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from django_reactor import tenants
from django_reactor.api import access, binding, listing, serializers
from django_reactor.api.access import Gate
from django_reactor.api.base import BaseViewSet
from django_reactor.client import operations, payloads
from django_reactor.client.reactor import Reactor
from django_reactor.client.run import Run
from django_reactor.definition.plan import Plan
from django_reactor.errors import InputError
from django_reactor.inspection import about, hints
from django_reactor.inspection.json_schema import shape_of
from django_reactor.inspection.report import Report
from django_reactor.models import ElementOutcome, Execution, Interrupt, StepRecord

#: Each with its method.
ACTIONS = {
    **dict.fromkeys(("progress", "steps", "elements"), "get"),
    **dict.fromkeys(("resume", "undo", "dismiss", "halt", "wake"), "post"),
}
_FOR_STARTERS = ("retrieve", "progress")
_PERMISSIONS = {"steps": "view", "elements": "view", "dismiss": "undo", "wake": "resume"}


class RootViewSet(BaseViewSet):
    """Where the reactors and the runs are."""

    schema = None
    #: The browsable API asks for one.
    serializer_class = serializers.EmptySerializer

    def root(self, request: Request, **kwargs: Any) -> Response:
        return Response({"reactors": self.link("reactor-list"), "runs": self.link("run-list")})


class ReactorViewSet(BaseViewSet):
    serializer_class = serializers.ReactorSerializer
    # It lists no rows, but the browsable API asks every list for a queryset.
    queryset = Execution.objects.none()
    #: Set on the route that is one reactor's own.
    reactor = ""

    @property
    def plan(self) -> Plan:
        if plan := access.exposed().get(self.reactor or self.kwargs["name"]):
            return plan
        raise NotFound("There is no such reactor.")

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if self.operation == "start":
            self._gate(self.plan).check()
        elif not access.signed_in(request) and not self._startable():
            self.permission_denied(request)

    def get_serializer(self, *args: Any, **kwargs: Any) -> BaseSerializer[Any]:
        if self.operation == "start":
            return serializers.input_form(self.plan)
        return super().get_serializer(*args, **kwargs)

    def list(self, request: Request, **kwargs: Any) -> Response:
        """The reactors that you may start."""
        return Response(self.get_serializer(self._startable(), many=True).data)

    def start(self, request: Request, **kwargs: Any) -> Response:
        """Start a run on a worker."""
        plan = self.plan
        key = binding.key_of(request, plan)
        reactor = binding.reactor_from(plan, self._gate(plan))
        return self.accepted(self.perform_start(reactor, key))

    def perform_start(self, reactor: Reactor, key: str | None) -> Run:
        row = reactor._launch(key, started_by=access.starter(self.request)).start(0)
        return Run(row.id, row)

    def _gate(self, plan: Plan) -> Gate:
        return Gate(self, plan.meta.api_permissions, "add")

    def _startable(self) -> tuple[Plan, ...]:
        return tuple(plan for plan in access.exposed().values() if self._gate(plan).admits())


class RunViewSet(BaseViewSet):
    lookup_field = "id"
    serializer_classes: dict[str, type[BaseSerializer[Any]]] = {
        "retrieve": serializers.RunDetailSerializer,
        "progress": serializers.ProgressSerializer,
        "steps": serializers.StepSerializer,
        "elements": serializers.ElementSerializer,
        "resume": serializers.ResumeSerializer,
        "undo": serializers.UndoSerializer,
        "dismiss": serializers.DismissSerializer,
        "halt": serializers.HaltSerializer,
        "wake": serializers.EmptySerializer,
    }
    filter_classes: dict[str, type[listing.Filter]] = {
        "list": listing.RunFilter,
        "steps": listing.StepFilter,
        "elements": listing.ElementFilter,
    }
    pagination_classes: dict[str, type[listing.Pages]] = {
        "list": listing.RunPages,
        "steps": listing.Pages,
        "elements": listing.Pages,
    }

    @property
    def pagination_class(self) -> type[listing.Pages] | None:  # type: ignore[override]
        return self.pagination_classes.get(self.operation)

    @property
    def run_id(self) -> UUID:
        try:
            return UUID(self.kwargs["id"])
        except ValueError:
            raise NotFound("A run's id is a UUID.") from None

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        # Who may resume depends on the interrupt, which only the body names.
        if self.operation in ("list", *_FOR_STARTERS, "resume"):
            allowed = access.signed_in(request) or self.operation == "resume"
        else:
            verb = _PERMISSIONS.get(self.operation, self.operation)
            allowed = access.has_permission(request, verb)
        if not allowed:
            self.permission_denied(request)

    def form_page(self) -> Response:
        if self.operation != "resume":  # Which would tell anyone whether the run exists.
            self.get_object()
        return super().form_page()

    def get_extra_action_url_map(self) -> dict[str, str]:
        """The browsable API's menu on a run's pages: what this user may do there."""
        if "id" not in self.kwargs or self.response.status_code == status.HTTP_404_NOT_FOUND:
            return {}
        links = {"Run": self.link("run-detail", id=self.kwargs["id"])}
        for action in ACTIONS:
            verb = _PERMISSIONS.get(action, action)
            # An interrupt may have permissions of its own.
            if action in ("resume", *_FOR_STARTERS) or access.has_permission(self.request, verb):
                links[action.capitalize()] = self.link(f"run-{action}", id=self.kwargs["id"])
        return links

    def get_queryset(self) -> QuerySet[Execution]:
        """Every run that can be reached. A subclass may narrow it, for all actions at once."""
        names = access.exposed().keys()
        return Execution.objects.filter(
            tenants.visible(), reactor__in=names, kind__in=serializers.RUN_KINDS
        )

    def get_object(self) -> Execution:
        run = self.get_queryset().filter(id=self.run_id).first()
        if not run or (self.operation in _FOR_STARTERS and not access.may_see(self.request, run)):
            raise NotFound("There is no such run.")
        self.check_object_permissions(self.request, run)
        return run

    def get_serializer_class(self) -> type[BaseSerializer[Any]]:
        return self.serializer_classes.get(self.operation, self.run_serializer_class)

    def list(self, request: Request, **kwargs: Any) -> Response:
        """Runs, newest first: all with the permission `view_execution`, or else your own."""
        runs = self.get_queryset().defer("inputs", "outline", "setup", "current", "termination")
        if not access.has_permission(request, "view"):
            starter = access.starter(request)
            runs = runs.filter(started_by=starter) if starter else runs.none()
        page = self._rows(runs)
        context = {**self.get_serializer_context()}
        if access.has_permission(request, "view"):
            context["about"] = about.labels(page)
        found = (Run(row.id, row) for row in page)
        return self.get_paginated_response(
            self.get_serializer(found, many=True, context=context).data
        )

    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        """One run."""
        row, in_full = self._as_it_stands(), access.has_permission(request, "view")
        serializer = self.get_serializer_class() if in_full else self.run_serializer_class
        context = {**self.get_serializer_context()}
        if in_full:
            context["about"] = about.labels([row])
        return Response(serializer(Run(row.id, row), context=context).data)

    def progress(self, request: Request, **kwargs: Any) -> Response:
        """How far a run has come, with the first elements that have failed."""
        return Response(self.get_serializer(Report(self._as_it_stands())).data)

    def steps(self, request: Request, **kwargs: Any) -> Response:
        """A run's attempts and hooks, oldest first."""
        records = StepRecord.objects.filter(execution_id=self.get_object().id)
        return self._page(records.order_by("id").defer("arguments"))

    def elements(self, request: Request, **kwargs: Any) -> Response:
        """The elements of a run's maps."""
        elements = ElementOutcome.objects.filter(execution_id=self.get_object().id)
        return self._page(elements.select_related("map"))

    def resume(self, request: Request, **kwargs: Any) -> Response:
        """Give a pending or early interrupt its payload. A worker carries the run on."""
        body = self._body()
        row, interrupt = self._interrupt_at(body["step"])
        plan, step = payloads.definition_of(row, interrupt)
        gate = Gate(self, step.api_permissions, "resume")
        gate.check()
        gate.check_stored(plan, interrupt.inputs)
        with binding.payload_from(shape_of(step.payload), body["payload"], gate) as payload:
            run = Run(row.id, row).resume(body["step"], payload, background=True)
        return self._answer(run)

    def undo(self, request: Request, **kwargs: Any) -> Response:
        """Have a worker roll back whatever is outstanding, or `only` one part."""
        run, body = Run(self.get_object().id), self._body()
        try:
            run.undo(**body, background=True)
        except InputError as error:
            raise ValidationError(error.errors) from None
        return self._answer(run)

    def dismiss(self, request: Request, **kwargs: Any) -> Response:
        """Record that a person has settled the failed hooks by hand."""
        return self._answer(Run(self.get_object().id).dismiss(self._body()["reason"]))

    def halt(self, request: Request, **kwargs: Any) -> Response:
        """Stop at the next step boundary, and keep the work done so far."""
        return self._answer(Run(self.get_object().id).halt(self._body()["reason"]))

    def wake(self, request: Request, **kwargs: Any) -> Response:
        """End the run's present sleeps, snoozes and retry delays now."""
        return self._answer(Run(self.get_object().id).wake())

    def _as_it_stands(self) -> Execution:
        row = self.get_object()
        return operations.get(row.id) if operations.rescue_if_lapsed(row) else row

    def _answer(self, run: Run) -> Response:
        return self.accepted(run, status_only=not access.may_see(self.request, run.execution))

    def _body(self) -> Any:
        serializer = self.get_serializer(data=self.request.data)
        if serializer.is_valid():
            return serializer.validated_data
        if not access.signed_in(self.request):
            self.permission_denied(self.request)
        # A plain dict, or the browsable API would draw the form again with the payload in it.
        raise ValidationError(dict(serializer.errors))

    def _interrupt_at(self, path: str) -> tuple[Execution, Interrupt]:
        """Only a holder of `resume_execution` learns that a run or an interrupt is not there."""
        run = self.get_queryset().filter(id=self.run_id).first()
        if not (interrupt := run and payloads.addressed(run, path)):
            Gate(self, None, "resume").check()
        row = self.get_object()
        return row, interrupt or payloads.pending(row, path)

    def _page(self, rows: QuerySet[Any]) -> Response:
        return self.get_paginated_response(self.get_serializer(self._rows(rows), many=True).data)

    def _rows(self, rows: QuerySet[Any]) -> Sequence[Any]:
        wanted = self.filter_classes[self.operation](data=self.request.query_params)
        rows, pages = self.filter_queryset(wanted.narrow(rows)), self.paginator
        if isinstance(wanted, listing.RunFilter):
            runs = wanted.listing(rows)
            if isinstance(pages, listing.RunPages):
                rows = pages.within_reach(runs, self.request, self)
            else:
                rows = runs.queryset
            rows = hints.added_to(rows)
        return self.paginate_queryset(rows) or ()
