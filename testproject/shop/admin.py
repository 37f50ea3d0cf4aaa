from django.contrib import admin

from django_reactor.admin import RunsMixin
from testproject.shop import models


@admin.register(models.Order)
class OrderAdmin(RunsMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ("__str__", "customer", "placed_at")


admin.site.register(models.Product, list_display=["name", "price", "stock", "hazardous"])
admin.site.register(models.OrderLine, list_display=["__str__", "order", "reserved"])
admin.site.register(models.Label, list_display=["tracking_number", "line"])
admin.site.register(models.Receipt, list_display=["order", "payment"])
admin.site.register(models.Subscription, list_display=["__str__", "paid_until", "active"])
admin.site.register(models.Payment, list_display=["reference", "amount", "status"])
admin.site.register(models.LedgerEntry, list_display=["made_at", "payment", "kind", "amount"])
