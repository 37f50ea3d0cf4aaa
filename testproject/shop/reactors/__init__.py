from testproject.shop.reactors.checkout import Checkout

__all__ = ["Checkout"]
