"""What runs are about, as people are shown it and as they ask for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from uuid import UUID

from django.apps import apps

from django_reactor.inspection import hints
from django_reactor.models import Execution, Subject
from django_reactor.storage.db import subjects
from django_reactor.storage.db.chunks import chunks

#: One more is read, to know whether there are more.
_MOST_SHOWN = 4
_MOST_MODELS = 50


def labels(runs: Iterable[Execution]) -> defaultdict[UUID, list[str]]:
    found = defaultdict(list)
    for ids in chunks(run.id for run in runs if hints.may_have(run, Subject)):
        rows = Subject.objects.filter(execution_id__in=ids, place__range=(0, _MOST_SHOWN))
        for row in sorted(rows, key=lambda row: row.place):
            found[row.execution_id].append(str(row) if row.place < _MOST_SHOWN else "…")
    return found


def digests_for(text: str) -> set[UUID]:
    """Of all that `1006`, `#1006` or `Order 1006` may mean."""
    words = " ".join(subjects.folded(text).split())
    plain = {text, words, words.removeprefix("#").strip()} - {""}
    found = {digest for word in plain for digest, _ in _sharing(word)}
    found |= {subjects.of_text(f"#{words}").digest}
    for name, roots in _models_by_name().items():
        if words.startswith((f"{name} ", f"{name}#")):
            rest = words.removeprefix(name).strip().removeprefix("#").strip()
            # The number that a customer quotes may be a text, and not the primary key.
            found |= {subjects.of_text(rest).digest, subjects.of_text(f"#{rest}").digest}
            found |= {digest for digest, model in _sharing(rest) if _root(model) in roots}
    return found


def _sharing(text: str) -> Iterator[tuple[UUID, str]]:
    """Each subject with this text or primary key, by one look at the index for each."""

    def each() -> Iterator[tuple[UUID, str]]:
        lowest, highest = subjects.span(text)
        rows = Subject.objects.filter(digest__lte=highest).order_by("digest")
        rest = rows.filter(digest__gte=lowest)
        while found := rest.values_list("digest", "model").first():
            yield found
            rest = rows.filter(digest__gt=found[0])

    return islice(each(), _MOST_MODELS)


def _models_by_name() -> dict[str, set[str]]:
    found = defaultdict(set)
    for model in apps.get_models():
        meta = model._meta
        for name in (meta.verbose_name, meta.object_name, meta.label):
            found[subjects.folded(str(name))].add(subjects.root_of(model))
    return found


def _root(label: str) -> str:
    try:
        return subjects.root_of(apps.get_model(label))
    except (LookupError, ValueError):
        return label
