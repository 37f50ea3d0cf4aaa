"""The URL patterns, for the bundled viewsets or a project's subclasses of them."""

from urllib.parse import quote

from django.urls import URLPattern, path

from django_reactor.api import access
from django_reactor.api.views import ACTIONS, ReactorViewSet, RootViewSet, RunViewSet


def routes(
    reactors: type[ReactorViewSet] = ReactorViewSet, runs: type[RunViewSet] = RunViewSet
) -> list[URLPattern]:
    return [
        path("", RootViewSet.route("get", "root"), name="root"),
        path("reactors/", reactors.route("get", "list"), name="reactor-list"),
        # A route of its own gives each reactor a typed operation in the OpenAPI document.
        *(
            path(f"reactors/{quote(name)}/runs/", reactors.route("post", "start", reactor=name))
            for name in access.exposed()
        ),
        path("reactors/<path:name>/runs/", reactors.route("post", "start"), name="reactor-start"),
        path("runs/", runs.route("get", "list"), name="run-list"),
        # Not <uuid:id>: a malformed id should get a 404 in JSON too.
        path("runs/<str:id>/", runs.route("get", "retrieve"), name="run-detail"),
        *(
            path(f"runs/<str:id>/{action}/", runs.route(method, action), name=f"run-{action}")
            for action, method in ACTIONS.items()
        ),
    ]
