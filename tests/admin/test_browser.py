"""The admin in Chromium, under content security policies that forbid anything inline."""

from decimal import Decimal
from unittest.mock import patch

import django
import pytest
from csp.constants import NONCE
from playwright.sync_api import expect, sync_playwright
from pytest_django.live_server_helper import LiveServer

from devtools.programs import find_program
from django_reactor.testing import drain
from testproject.shop import gateway
from testproject.shop.models import Order, Product
from testproject.shop.reactors import Checkout
from tests.admin.visiting import url
from tests.inspection.runs import aborted
from tests.testapp.reactors.admin_sagas import Consignment, Gate

pytestmark = [pytest.mark.matrix_skip, pytest.mark.django_db(transaction=True)]

# Keeps Chromium from calling home.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)


def strict_policy(get_response):
    def middleware(request):
        response = get_response(request)
        response["Content-Security-Policy"] = "default-src 'self'"
        return response

    return middleware


@pytest.fixture
def policy(settings):
    """Gives the test for a line on the console that is a complaint."""
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "tests.admin.test_browser.strict_policy"]
    return lambda line: "Policy" in line


@pytest.fixture
def visit(policy, monkeypatch, client):
    """`visit(user, address)` opens a page. The test fails if a script or the policy complains."""
    # Playwright keeps an event loop in this thread, which Django would take for async code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    server = LiveServer("127.0.0.1")
    problems = []
    with sync_playwright() as playwright:
        chromium = find_program("chromium", apt="chromium", brew="chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(base_url=server.url)
        page.on("pageerror", problems.append)
        page.on("console", lambda line: policy(line.text) and problems.append(line.text))

        def open_as(user, address):
            client.force_login(user)
            session = {"name": "sessionid", "value": client.session.session_key}
            page.context.add_cookies([{**session, "url": server.url}])
            page.goto(address)
            return page

        yield open_as
        browser.close()
    server.stop()
    assert problems == []


@pytest.fixture
def checkout(admin_user):
    """Cut off after two of five teapots were reserved and paid for."""
    order = Order.objects.create(customer=admin_user)
    order.add(Product.objects.create(name="Teapot", price=Decimal(20), stock=5), 2)
    with patch("testproject.shop.models.Label.save", side_effect=SystemExit("Deploying")):
        return aborted(Checkout(order=order, card=gateway.GOOD_CARD))


def stock_and_takings():
    return Product.objects.get().stock, gateway.balance()


@pytest.mark.parametrize("atomic", [False, True], ids=["plain", "ATOMIC_REQUESTS"])
def test_an_aborted_run_is_found_read_and_undone(request, checkout, visit, staff, atomic):
    if atomic:
        request.getfixturevalue("atomic_requests")
    page = visit(staff("view", "undo"), url("changelist"))
    page.get_by_role("link", name="1 aborted").click()
    page.locator("#result_list").get_by_role("link", name="shop.Checkout").click()
    page.get_by_role("link", name="View the backtrace").click()
    expect(page.get_by_role("heading", name="SystemExit at labels[0].print_label")).to_be_visible()
    expect(page.locator(".is-own")).to_contain_text("print_label")
    page.get_by_role("link", name="Back to the run").click()
    page.get_by_role("link", name="Undo…").press("Enter")
    expect(page.locator(".reactor-hooks li")).to_contain_text(["refund()", "release()"])
    assert stock_and_takings() == (3, 40)
    page.get_by_role("button", name="Yes, undo").press("Enter")
    expect(page.locator(".messagelist")).to_contain_text("Undone.")
    assert stock_and_takings() == (5, 0)


def test_undo_is_refused_without_the_permission(checkout, visit, staff):
    page = visit(staff("view", "halt"), url("change", checkout.id))
    expect(page.get_by_role("link", name="Halt…")).to_be_visible()
    expect(page.get_by_role("link", name="Undo…")).to_have_count(0)
    assert page.goto(url("undo", checkout.id)).status == 403
    assert stock_and_takings() == (3, 40)


def test_a_live_run_refreshes_itself_and_keeps_what_was_opened(visit, admin_user):
    run = Consignment().start()
    page = visit(admin_user, url("change", run.id))
    expect(page.get_by_role("heading", level=1)).to_contain_text("queued")
    page.locator("#step-pack > summary").press("Enter")
    drain()
    expect(page.get_by_role("heading", level=1)).to_contain_text("completed")
    expect(page.locator("#step-pack").get_by_text("wrap", exact=True)).to_be_visible()
    expect(page.locator("#step-pack > summary")).to_be_focused()
    expect(page.locator("[data-live]")).to_have_count(0)


@pytest.fixture
def outage():
    return [aborted(), aborted()]


def test_an_outage_is_cleared_from_the_front_page(outage, visit, staff):
    page = visit(staff("view", "undo"), "/admin/")
    page.get_by_role("link", name="2 aborted").click()
    page.get_by_role("link", name="Undo all that match…").click()
    page.get_by_role("button", name="Yes, undo").dblclick()
    expect(page.get_by_role("alert")).to_contain_text("No worker serves")
    drain()
    expect(page.get_by_role("link", name="2 undone")).to_be_visible()
    assert [run.refresh().status for run in outage] == ["undone", "undone"]


def test_a_paused_page_follows_its_run_and_no_name_is_broken(checkout, visit, admin_user):
    run = Gate().start()
    drain()
    page = visit(admin_user, url("change", run.id))
    run.resume("opened", True, background=True)
    drain()
    expect(page.get_by_role("heading", level=1)).to_contain_text("completed")
    names = ".reactor-box-head code, .reactor-timeline th code, .reactor-named th code"
    # A path may break after a dot, where one text node ends and the next begins.
    broken = """all => all.flatMap(x => [...x.childNodes]).filter(node => {
        const range = new Range();
        range.selectNodeContents(node);
        return range.getClientRects().length > 1;
    }).map(node => node.textContent)"""
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(url("change", checkout.id))
        assert page.locator(names).evaluate_all(broken) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


class TestUnderNoncesAlone:
    @pytest.fixture(params=["Django", "django-csp"])
    def library(self, request):
        if request.param == "Django" and django.VERSION < (6, 0):
            pytest.skip("Django has its own policy from 6.0.")
        return request.param

    @pytest.fixture(params=["with connect-src", "without"])
    def policy(self, request, library, settings):
        if library == "Django":
            from django.utils.csp import CSP

            middleware, nonce = "django.middleware.csp.ContentSecurityPolicyMiddleware", CSP.NONCE
        else:
            middleware, nonce = "csp.middleware.CSPMiddleware", NONCE
        directives = {"default-src": [nonce], "img-src": ["'self'"]}
        if may_fetch := request.param != "without":
            directives["connect-src"] = ["'self'"]
        settings.SECURE_CSP, settings.CONTENT_SECURITY_POLICY = (
            directives,
            {"DIRECTIVES": directives},
        )
        settings.MIDDLEWARE = [*settings.MIDDLEWARE, middleware]
        # Before 6.1 Django gives its own files no nonce.
        ours = "/static/" if django.VERSION >= (6, 1) else "/static/django_reactor/"
        everything = may_fetch and django.VERSION >= (6, 1)
        return lambda line: "Policy" in line and (everything or ours in line)

    def test_pages_are_styled_and_a_live_one_follows_its_run(self, visit, admin_user):
        run = Consignment().start()
        page = visit(admin_user, url("changelist"))
        expect(page.locator(".reactor-attention")).not_to_have_css("display", "block")
        assert "'nonce-" in page.goto(url("reactors")).headers["content-security-policy"]
        expect(page.locator(".reactor-crumbs")).to_have_css("padding-top", "10px")
        page.goto(url("change", run.id))
        expect(page.get_by_role("heading", level=1)).to_contain_text("queued")
        drain()
        expect(page.get_by_role("heading", level=1)).to_contain_text("completed")
        page.get_by_role("link", name="Undo…").click()
        page.get_by_role("button", name="Yes, undo").click()
        expect(page.locator(".messagelist")).to_contain_text("Undone.")
