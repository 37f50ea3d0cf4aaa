from django.db import models


class Item(models.Model):
    count = models.IntegerField(default=0)

    def __str__(self) -> str:
        return f"item {self.pk}"
