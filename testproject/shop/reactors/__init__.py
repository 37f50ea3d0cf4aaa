from testproject.shop.reactors.billing import MonthlyBilling
from testproject.shop.reactors.checkout import Checkout

__all__ = ["Checkout", "MonthlyBilling"]
