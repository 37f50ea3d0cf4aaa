from typing import Any

from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView


class OwnsOrder(BasePermission):
    """For a reactor with an `order` input. The object is the reactor that is about to start."""

    message = "That is not one of your orders."

    def has_object_permission(self, request: Request, view: APIView, obj: Any) -> bool:
        return bool(obj.order.customer_id == request.user.pk)
