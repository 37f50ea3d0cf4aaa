"""Says what is wrong with the Redis settings, and what to paste. Never connects."""

from django.conf import settings
from django.utils.module_loading import import_string

from django_reactor.errors import suggest

_ADDRESS_KEYS = (
    {"URL"},
    {"USE_REDIS_CACHE"},
    {"UNIX_SOCKET_PATH"},
    {"SENTINELS"},
    {"HOST", "PORT"},
)
_EXAMPLE_URL = "redis://localhost:6379/0"


def queue_problem(name: str) -> str | None:
    """Why django-rq cannot give this queue, or None if it can."""
    queues = getattr(settings, "RQ_QUEUES", None) or {}
    if name not in queues:
        hint = suggest(name, queues)
        return f"There is no queue {name!r} in RQ_QUEUES.{hint} {_queue_to_paste(name)}"
    options = queues[name]
    if not any(keys <= set(options) for keys in _ADDRESS_KEYS):
        return f"RQ_QUEUES[{name!r}] does not say where Redis is. {_queue_to_paste(name)}"
    uses_cache = "USE_REDIS_CACHE" in options and "URL" not in options
    if uses_cache and (problem := cache_problem(options["USE_REDIS_CACHE"])):
        return f"The queue {name!r} takes its connection from a cache. {problem}"
    return None


def cache_problem(alias: str) -> str | None:
    """Why django-redis cannot give a connection for this cache alias, or None if it can."""
    if alias not in settings.CACHES:
        hint = suggest(alias, settings.CACHES)
        return f"There is no cache {alias!r} in CACHES.{hint} {_cache_to_paste(alias)}"
    backend = settings.CACHES[alias].get("BACKEND", "")
    if not _is_django_redis(backend):
        return f"The cache {alias!r} is {backend}, not django-redis. {_cache_to_paste(alias)}"
    return None


def _is_django_redis(backend: str) -> bool:
    try:
        return issubclass(import_string(backend), import_string("django_redis.cache.RedisCache"))
    except ImportError:
        return False


def _queue_to_paste(name: str) -> str:
    return (
        "Put this in your settings:\n\n"
        "    RQ_QUEUES = {\n"
        f'        "{name}": {{"URL": "{_EXAMPLE_URL}"}},\n'
        "    }\n\n"
        'To use the Redis of a django-redis cache, write {"USE_REDIS_CACHE": "<alias>"} instead.'
    )


def _cache_to_paste(alias: str) -> str:
    return (
        "Put this in your settings:\n\n"
        "    CACHES = {\n"
        f'        "{alias}": {{\n'
        '            "BACKEND": "django_redis.cache.RedisCache",\n'
        f'            "LOCATION": "{_EXAMPLE_URL}",\n'
        "        },\n"
        "    }"
    )
