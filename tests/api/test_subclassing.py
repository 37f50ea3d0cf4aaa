"""This module is also a project's URLconf."""

from base64 import b64encode

import pytest
from django.urls import include, path
from rest_framework import serializers
from rest_framework.authentication import BasicAuthentication
from rest_framework.permissions import IsAdminUser
from rest_framework.test import APIClient
from rest_framework.throttling import UserRateThrottle

from django_reactor.api.routing import routes
from django_reactor.api.serializers import RunSerializer
from django_reactor.api.views import ReactorViewSet, RunViewSet
from tests.testapp.reactors.api_sagas import ApiEcho, ApiReview


class OnceADay(UserRateThrottle):
    rate = "1/day"


class WithQueue(RunSerializer):
    queue = serializers.CharField(source="execution.queue")


class Reactors(ReactorViewSet):
    authentication_classes = [BasicAuthentication]
    throttle_classes = [OnceADay]
    run_serializer_class = WithQueue


class Runs(RunViewSet):
    permission_classes = [IsAdminUser]

    def get_queryset(self):
        return super().get_queryset().filter(reactor="testapp.ApiEcho")


urlpatterns = [path("<slug:tenant>/", include((routes(Reactors, Runs), "sagas")))]


@pytest.fixture(autouse=True)
def _these_urls(settings):
    settings.ROOT_URLCONF = __name__


def test_a_projects_authentication_throttles_and_serializer_apply(django_user_model, redis):
    django_user_model.objects.create_superuser("ann", password="pw")
    url = "/north/reactors/testapp.ApiReview/runs/"
    assert APIClient().post(url).status_code == 401
    client = APIClient(headers={"Authorization": f"Basic {b64encode(b'ann:pw').decode()}"})
    run = client.post(url).json()
    assert (run["queue"], run["url"]) == ("default", f"http://testserver/north/runs/{run['id']}/")
    assert client.post(url).status_code == 429


def test_a_subclass_narrows_the_rules_and_cannot_widen_them_by_accident(operator, caller):
    echo, review, staff = ApiEcho().run(), ApiReview().run(), caller("staff")
    assert operator.get(f"/north/runs/{echo.id}/").status_code == 403
    type(staff.user).objects.update(is_staff=True)
    assert operator.get(f"/north/runs/{echo.id}/").status_code == 200
    assert operator.post(f"/north/runs/{review.id}/resume/", {"step": "verdict"}).status_code == 404
    assert staff.post(f"/north/runs/{echo.id}/undo/").status_code == 403


@pytest.mark.matrix_skip
def test_the_api_works_without_drf_spectacular(spawn):
    process = spawn.python("""
        import sys
        sys.modules["drf_spectacular"] = None
        from django.conf import settings
        settings.REST_FRAMEWORK = {}
        from rest_framework.settings import api_settings
        api_settings.reload()
        from django.test import Client
        assert Client().post("/api/reactors/testapp.ApiEcho/runs/").status_code == 202
    """)
    assert process.wait() == 0
