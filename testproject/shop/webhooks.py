"""Providers call these when something arrives, and again until they get a 2xx answer."""

import hmac
import time

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from pydantic import BaseModel, ValidationError

from django_reactor import AlreadyResumed, InvalidState, Run, RunNotFound
from testproject.shop.reactors.storefront import Certificate
from testproject.shop.reactors.transfer import Transfer

#: For how many seconds a signature is good, so that a recorded call cannot be replayed later.
SIGNATURE_LIFETIME = 300


class TransferEvent(BaseModel):
    memo: str
    transfer: Transfer


def signature(body: bytes, sent_at: int) -> str:
    """The value of the header Gateway-Signature."""
    key = settings.GATEWAY_WEBHOOK_SECRET.encode()
    return f"{sent_at}.{hmac.digest(key, b'%d.%b' % (sent_at, body), 'sha256').hex()}"


@csrf_exempt
@require_POST
def transfer_arrived(request: HttpRequest) -> JsonResponse:
    if not _is_signed(request):
        return _answer(403, "The signature is wrong or too old.")
    try:
        event = TransferEvent.model_validate_json(request.body)
    except ValidationError:
        return _answer(400, "This is not a transfer event.")
    try:
        Run.deliver(event.memo, event.transfer, background=True)
    except AlreadyResumed:
        # Usually a repeated call. A real shop would also look for a customer who paid twice.
        return _answer(200, "This order has had its transfer.")
    except RunNotFound:
        return _answer(404, "No order waits for this transfer yet.")
    except InvalidState:
        return _answer(409, "The order no longer waits. Send the money back.")
    return _answer(202, "Accepted.")


@csrf_exempt
@require_POST
def certificate_issued(request: HttpRequest) -> JsonResponse:
    if not _is_signed(request):
        return _answer(403, "The signature is wrong or too old.")
    try:
        certificate = Certificate.model_validate_json(request.body)
    except ValidationError:
        return _answer(400, "This is not a certificate.")
    try:
        run = Run.deliver(f"certificate {certificate.hostname}", certificate, background=True)
    except AlreadyResumed:
        return _answer(200, "This storefront has had its certificate.")
    except RunNotFound:
        return _answer(404, "No storefront waits for this certificate.")
    except InvalidState:
        return _answer(409, "The storefront no longer waits. Revoke the certificate.")
    run.wake()  # The server has probably booted, so it need not wait for its next poll.
    return _answer(202, "Accepted.")


def _is_signed(request: HttpRequest) -> bool:
    given = request.headers.get("Gateway-Signature", "")
    try:
        sent_at = int(given.partition(".")[0])
    except ValueError:
        return False
    fresh = abs(int(time.time()) - sent_at) <= SIGNATURE_LIFETIME
    return fresh and constant_time_compare(given, signature(request.body, sent_at))


def _answer(status: int, detail: str) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status)
