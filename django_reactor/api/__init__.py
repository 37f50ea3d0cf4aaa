"""Runs over HTTP, with Django REST framework: `include("django_reactor.api.urls")`."""
