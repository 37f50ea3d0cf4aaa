from urllib.parse import urlsplit

import pytest

from tests.docs.pages import PAGES, README, ROOT, Page

pytestmark = pytest.mark.matrix_skip


def leads_somewhere(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = (page.path.parent / url.path).resolve() if url.path else page.path
    return target.exists() and (not url.fragment or url.fragment in Page(target).anchors)


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_every_link_and_anchor_leads_somewhere(page):
    assert [link for link in page.links if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    pages = {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")}
    assert pages - set(README.links) == set()
