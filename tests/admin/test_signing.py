from typing import Annotated

import pytest
from django.contrib.auth.models import User
from django.urls import reverse
from pydantic import BaseModel, ConfigDict

from django_reactor import Reactor, RequestUser, interrupt


class Signature(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    by: Annotated[User, RequestUser]


class Decision(BaseModel):
    signature: Signature


@pytest.mark.parametrize(
    ("payload_type", "typed", "signer"),
    [
        (Signature | None, '{"by": %d}', lambda value: value.by),
        (Decision, '{"signature": {"by": %d}}', lambda value: value.signature.by),
        (Annotated[User, RequestUser], "%d", lambda value: value),
    ],
    ids=["optional", "nested", "bare"],
)
def test_staff_cannot_resume_in_another_users_name(
    admin_client, admin_user, payload_type, typed, signer
):
    class Approval(Reactor):
        approval = interrupt(payload_type)

    run, other = Approval().run(), User.objects.create_user("other")
    address = reverse("admin:django_reactor_execution_resume", args=[run.id])
    admin_client.post(address, {"step": "approval", "payload": typed % other.pk})
    assert signer(run.refresh().value) == admin_user
