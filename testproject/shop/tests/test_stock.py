import pytest

from testproject.shop import stock
from testproject.shop.models import Product


def test_reserved_stock_is_released_once(order, shelf):
    lines = stock.reserve(order)
    assert shelf() == {"Teapot": 3, "Mug": 2}
    stock.release(lines)
    stock.release(lines)
    assert shelf() == {"Teapot": 5, "Mug": 5}


def test_one_short_line_reserves_nothing(order, shelf):
    Product.objects.filter(name="Mug").update(stock=2)
    with pytest.raises(stock.StockError, match="3 x Mug"):
        stock.reserve(order)
    assert shelf() == {"Teapot": 5, "Mug": 2}


def test_an_order_is_not_reserved_twice(order, shelf):
    stock.reserve(order)
    with pytest.raises(stock.StockError, match="already reserved"):
        stock.reserve(order)
    assert shelf() == {"Teapot": 3, "Mug": 2}
