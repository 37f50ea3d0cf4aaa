"""Reads the manual: each page's examples, links and anchors."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]

#: Written on the line above an example that cannot be run, with the reason.
_NOT_RUN = re.compile(r"<!-- not run: .+ -->")


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    line: int


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT))

    def __str__(self):
        return self.name

    @cached_property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    def examples(self, *languages):
        return [
            Example(token.info, token.content, token.map[0] + 1)
            for above, token in zip(self._tokens, self._tokens[1:], strict=False)
            if token.type == "fence" and token.info in languages
            if not (above.type == "html_block" and _NOT_RUN.match(above.content))
        ]

    @property
    def links(self):
        inline = (child for token in self._tokens for child in token.children or ())
        return [link for t in inline if (link := t.attrGet("href") or t.attrGet("src"))]

    @property
    def anchors(self):
        """As GitHub derives them from headings."""
        return {
            re.sub(r"[^\w\- ]", "", title.content.lower()).replace(" ", "-")
            for above, title in zip(self._tokens, self._tokens[1:], strict=False)
            if above.type == "heading_open"
        }


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
README, TUTORIAL = Page(ROOT / "README.md"), Page(ROOT / "docs/tutorial.md")
RECIPES = Page(ROOT / "docs/recipes.md")
