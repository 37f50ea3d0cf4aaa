"""What a confirmation showed, which its form carries and to which its Yes is held."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self
from uuid import UUID

from django.conf import settings
from django.core.exceptions import BadRequest
from django.http import HttpRequest
from django.utils import timezone


@dataclass(frozen=True, slots=True)
class Consent:
    shown_at: datetime
    #: By run, in the order shown.
    stamps: Mapping[UUID, str]

    @classmethod
    def to(cls, stamps: Mapping[UUID, str]) -> Self:
        return cls(timezone.now(), stamps)

    @classmethod
    def of(cls, request: HttpRequest) -> Self | None:
        """None for a Yes that does not say what it was shown, which is then asked again."""
        if request.POST.get("post") != "yes" or not (
            words := request.POST.get("shown", "").split()
        ):
            return None
        try:
            moment = datetime.fromisoformat(words[0])
            stamps = {UUID(run_id): stamp for run_id, stamp in (x.split(":") for x in words[1:])}
        except ValueError:
            raise BadRequest("The confirmation's form is damaged. Open it again.") from None
        if timezone.is_aware(moment) != settings.USE_TZ:
            raise BadRequest("The confirmation's form is damaged. Open it again.")
        return cls(moment, stamps)

    def __str__(self) -> str:
        """One field, since Django limits how many a form may have."""
        runs = (f"{run_id.hex}:{stamp}" for run_id, stamp in self.stamps.items())
        return " ".join([self.shown_at.isoformat(), *runs])
