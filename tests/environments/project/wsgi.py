from django.core.wsgi import get_wsgi_application
from django.urls import resolve

application = get_wsgi_application()
# Imports the views now, so that the first request does not spend its timeout on that.
resolve("/reserve/")
