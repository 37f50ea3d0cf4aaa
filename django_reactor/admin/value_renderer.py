"""Stored values as HTML: abridged, with rows and runs linked. No secret is ever decrypted."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.urls import NoReverseMatch, reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from django_reactor import codec
from django_reactor.admin import markup
from django_reactor.codec.tree import tag_of, tagged_nodes
from django_reactor.models import Execution
from django_reactor.surroundings import Surroundings


@dataclass(frozen=True, slots=True)
class _Room:
    items: int
    text: int
    depth: int
    #: For one whole value, however it is nested.
    parts: int


_ABRIDGED = _Room(items=20, text=2000, depth=8, parts=300)
_IN_FULL = _Room(items=sys.maxsize, text=sys.maxsize, depth=8, parts=sys.maxsize)


@dataclass(frozen=True, slots=True)
class Deferred:
    """HTML that is made when the template asks, by when all the page's rows are known."""

    make: Callable[[], SafeString]

    def __str__(self) -> SafeString:
        return self.make()

    __html__ = __str__


class ValueRenderer:
    """The values of one page, whose rows are then looked up with one query for each model."""

    def __init__(self, site: AdminSite, run: Execution, *, in_full: bool = False) -> None:
        self.in_full = in_full
        self._room = _IN_FULL if in_full else _ABRIDGED
        #: The page that has the next value in full.
        self._whole = ""
        self._site, self._surroundings = site, Surroundings(run.surroundings)
        self._rows: list[codec.Tree] = []
        self._parts_left = 0

    def html(self, tree: codec.Tree, page: str = "") -> SafeString | Deferred:
        """`page` is the one that shows it with `?full=1`, if not this."""
        self._parts_left, self._whole = self._room.parts, f"{page}?full=1"
        return self._part(tree, None, 0)

    def of_text(self, stored: str, page: str = "") -> SafeString | Deferred | str:
        return self.html(codec.loads(stored), page) if stored else ""

    def unread(self) -> SafeString:
        self._whole = "?full=1"
        return self._more(_("a large value"))

    def _part(
        self, value: Any, references: dict[str, codec.Tree] | None, depth: int
    ) -> SafeString | Deferred:
        """`value` is a tree until a tagged part is met. From there down it is plain JSON."""
        self._parts_left -= 1
        if references is None and tag_of(value):
            linked = (x for x in tagged_nodes(value) if tag_of(x) in ("model", "handle"))
            references = {json.dumps(codec.plain(x)): x for x in islice(linked, _ABRIDGED.parts)}
            value = codec.plain(value)
        is_small_dict = isinstance(value, dict) and len(value) <= 2
        if references and is_small_dict and (node := references.get(json.dumps(value))):
            return self._row(node) if codec.is_row(node) else self._handle(node)
        if not (value and isinstance(value, list | dict)):
            return self._scalar(value)
        if depth == self._room.depth:  # Any deeper, and its columns would have no width.
            return self._scalar(json.dumps(codec.plain(value) if references is None else value))
        return self._collection(value, references, depth)

    def _collection(
        self, value: list[Any] | dict[str, Any], references: Any, depth: int
    ) -> Deferred:
        shown: list[tuple[str, object]] = []
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if len(shown) == self._room.items or self._parts_left <= 0:
                break
            shown.append((str(key)[: self._room.text], self._part(item, references, depth + 1)))
        more = self._more(_("%s more") % markup.number(n)) if (n := len(value) - len(shown)) else ""
        if isinstance(value, dict):
            whole, each = '<dl class="reactor-fields">{}</dl>{}', "<dt>{0}</dt><dd>{1}</dd>"
        else:
            whole, each = '<ul class="reactor-items">{}</ul>{}', "<li>{1}</li>"
        return Deferred(lambda: format_html(whole, format_html_join("", each, shown), more))

    def _row(self, node: codec.Tree) -> Deferred:
        self._rows.append(node)
        place = len(self._rows) - 1
        return Deferred(lambda: self._row_link(self._fetched[place]))

    @cached_property
    def _fetched(self) -> list[Any]:
        shown = self._surroundings.show(self._rows)
        return shown if isinstance(shown, list) else [shown] * len(self._rows)

    def _row_link(self, row: object) -> SafeString:
        if not isinstance(row, Model):
            problem = row.reason if isinstance(row, codec.Unreadable) else repr(row)
            return format_html('<span class="reactor-missing">{}</span>', problem)
        # Not str(row): that may query, and may show what this user is not allowed to view.
        meta = row._meta
        label = f"{capfirst(meta.verbose_name)} {row.pk}"
        with suppress(NoReverseMatch):
            page = f"admin:{meta.app_label}_{meta.model_name}_change"
            address = reverse(page, args=[quote(row.pk)], current_app=self._site.name)
            return format_html('<a href="{}">{}</a>', address, label)
        return format_html("<span>{}</span>", label)

    def _handle(self, node: codec.Tree) -> SafeString:
        if node["kind"] == "failure":
            return self._scalar(node["shown"])
        if node["kind"] in ("map", "outcomes", "failures"):
            address, label = markup.url(self._site, "map", node["v"]), _("The map's results")
        else:
            address = markup.url(self._site, "change", node["v"])
            label = _("Run %s") % markup.short_id(node["v"])
        return format_html('<a href="{}">{}</a>', address, label)

    def _scalar(self, value: object) -> SafeString:
        if not isinstance(value, str) or not value:
            return format_html('<code class="reactor-literal">{}</code>', json.dumps(value))
        shown, rest = value[: self._room.text], len(value) - self._room.text
        more = self._more(_("%s more characters") % markup.number(rest)) if rest > 0 else ""
        return format_html('<code class="reactor-text">{}</code>{}', shown, more)

    def _more(self, text: str) -> SafeString:
        return format_html(' <a class="reactor-more" href="{}">… {}</a>', self._whole, text)
