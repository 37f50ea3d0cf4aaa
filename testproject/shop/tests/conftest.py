from decimal import Decimal

import pytest

from testproject.shop.models import Order, Product


@pytest.fixture
def order(django_user_model):
    """Two teapots and three mugs, for 64.00. There are five of each in stock."""
    order = Order.objects.create(customer=django_user_model.objects.create_user("customer"))
    order.add(Product.objects.create(name="Teapot", price=Decimal("20.00"), stock=5), 2)
    order.add(Product.objects.create(name="Mug", price=Decimal("8.00"), stock=5), 3)
    return order


@pytest.fixture
def shelf():
    """Call it for each product's stock."""
    return lambda: dict(Product.objects.values_list("name", "stock"))
