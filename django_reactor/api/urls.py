from django_reactor.api.routing import routes

app_name = "django_reactor"
urlpatterns = routes()
