"""A resume that comes before its run has reached the interrupt."""

from rest_framework.permissions import BasePermission

from django_reactor import Reactor, interrupt
from django_reactor.testing import drain


class IsOwner(BasePermission):
    def has_object_permission(self, request, view, obj):
        return obj.owner == request.user.username


def test_an_early_payload_is_under_the_interrupts_own_permissions(caller):
    class Signed(Reactor):
        owner: str

        signature = interrupt(int, early=True, api_permissions=[IsOwner])

        class Meta:
            api = True

    run, ann, bob = Signed(owner="ann").start(), caller("ann"), caller("bob")
    tries = [(bob, 1), (ann, "x"), (ann, 2), (bob, 3), (ann, 4)]
    answers = [who.act(run.id, "resume", step="signature", payload=x) for who, x in tries]
    assert [answer.status_code for answer in answers] == [403, 400, 202, 403, 409]
    drain()
    assert run.refresh().value == 2
