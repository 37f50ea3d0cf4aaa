from django.contrib import admin
from django.http import JsonResponse
from django.urls import include, path

from tests.environments.project.reactors import Reservation


def reserve(request):
    return _answer(Reservation.parse(request.GET.dict()).run())


async def areserve(request):
    return _answer(await Reservation.parse(request.GET.dict()).arun())


def _answer(run):
    return JsonResponse({"status": run.status, "results": list(run.results)})


urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/", include("django_reactor.api.urls")),
    path("reserve/", reserve),
    path("areserve/", areserve),
]
