from uuid import uuid4

from django.contrib.auth.models import AbstractUser
from django.db import models


class Member(AbstractUser):
    handle = models.UUIDField(primary_key=True, default=uuid4)


class Basket(models.Model):
    owner = models.ForeignKey(Member, models.CASCADE)


class Line(models.Model):
    basket = models.ForeignKey(Basket, models.CASCADE, related_name="lines")


class Effect(models.Model):
    basket = models.ForeignKey(Basket, models.CASCADE, related_name="effects")
    name = models.TextField()
