"""Reactors that are served over HTTP, and one that is not."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

from django.contrib.auth.models import User
from pydantic import BaseModel, Field, SecretStr, field_validator, model_validator
from rest_framework.permissions import AllowAny, BasePermission, IsAuthenticated

from django_reactor import Failure, Reactor, RequestUser, interrupt, map_each, step
from tests.testapp.models import Account, Effect, Ticket

OVERDRAFT = "The account cannot cover this"


class OwnsAccount(BasePermission):
    message = "That is not your account."

    def has_object_permission(self, request, view, reactor):
        return reactor.account.name == request.user.username


class ApprovesAccount(BasePermission):
    """The group named after an account approves its payouts."""

    def has_object_permission(self, request, view, reactor):
        return request.user.groups.filter(name=reactor.account.name).exists()


class ApiDecision(BaseModel):
    approved: bool
    by: Annotated[User, RequestUser]
    code: SecretStr | None = None

    model_config = {"arbitrary_types_allowed": True}

    @field_validator("code")
    @classmethod
    def quotes_a_bad_code(cls, code):
        if code and code.get_secret_value().startswith("bad"):
            raise ValueError(f"{code.get_secret_value()} is no code")
        return code


class ApiPayout(Reactor[dict]):
    """Its own permissions for starting and for resuming."""

    account: Account
    amount: Annotated[int, Field(gt=0)]
    asked_by: Annotated[User, RequestUser]

    @model_validator(mode="after")
    def covered(self):
        if self.amount > self.account.balance:
            raise ValueError(f"{OVERDRAFT}: it holds {self.account.balance}")
        return self

    approval = interrupt(ApiDecision, api_permissions=[IsAuthenticated & ApprovesAccount])

    @step
    def pay(self, approval: ApiDecision):
        return {"asked_by": self.asked_by.username, "approved_by": approval.by.username}

    class Meta:
        api = True
        api_permissions = [IsAuthenticated, OwnsAccount]


class ApiReview(Reactor[Any]):
    """Django's permissions throughout."""

    title: str = ""

    @step
    def draft(self):
        Effect.objects.record("draft", self.context.run_id)

    @draft.undo
    def discard(self):
        Effect.objects.record("discard", self.context.run_id)

    verdict = interrupt()

    class Meta:
        api = True


class ApiPrivate(ApiReview):
    pass


class ApiEcho(Reactor[Any]):
    data: Any = None
    visitor: Annotated[User | None, RequestUser] = None

    @step
    def echo(self):
        Effect.objects.record("echo")
        return self.data

    class Meta:
        api = True
        api_permissions = [AllowAny]


class ApiCharge(Reactor[dict]):
    card: SecretStr
    outcome: Literal["pay", "decline", "crash", "crash in undo"] = "pay"
    pin: SecretStr = "default-pin"

    @field_validator("card", mode="before")
    @classmethod
    def quotes_a_bad_card(cls, card):
        if "bad" in str(card):
            raise ValueError(f"{card} is no card")
        return card

    @step
    def hold(self):
        return self.card

    @hold.undo
    def release(self):
        if self.outcome == "crash in undo":
            raise OSError("internal detail of the undo")

    @step
    def charge(self):
        if self.outcome == "decline":
            raise Failure(f"{self.card.get_secret_value()} was declined", data={"card": self.card})
        if self.outcome != "pay":
            raise RuntimeError(f"internal detail about {self.card.get_secret_value()}")
        return {"card": self.card, "amount": Decimal("1.50")}

    class Meta:
        api = True


class ApiSquares(Reactor[Any]):
    numbers: list[int]

    class Square(Reactor[int]):
        number: int

        @step
        def square(self):
            if self.number < 0:
                raise ArithmeticError("internal detail of an element")
            return self.number**2

    squares = map_each(Square, over=lambda numbers: numbers, item="number", fail_fast=False)

    class Meta:
        api = True


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Parcel:
    kind: Literal["parcel"]
    weight: Annotated[float, Field(gt=0, lt=30)]
    packed_by: Annotated[User, RequestUser]


@dataclass
class Letter:
    kind: Literal["letter"]
    enclosures: list["Letter"] | None = None


class ApiShipment(Reactor[Any]):
    """Inputs of many types."""

    items: list[Annotated[Parcel | Letter, Field(discriminator="kind")]]
    ticket: Ticket | None = None
    speed: Speed = Speed.SLOW
    position: tuple[float, float] = (0, 0)
    value: Decimal = Decimal(0)
    ceiling: float = float("inf")
    due: date | None = None
    notes: dict[str, SecretStr] = Field(default_factory=dict)

    @step
    def ship(self):
        return dict(self.context.inputs)

    class Meta:
        api = True
