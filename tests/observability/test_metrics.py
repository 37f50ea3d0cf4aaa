import pytest

from django_reactor.testing import drain
from tests.testapp.reactors.kit import KitParcel, KitShipment

pytestmark = pytest.mark.django_db


def labelled(points, *names):
    return {tuple(point.attributes[f"reactor.{n}"] for n in names): point for point in points}


def test_runs_are_counted_in_each_status_and_timed_when_they_end(measured):
    for number in (1, 2, -1):
        KitParcel(number=number).run()

    runs = labelled(measured("reactor.runs"), "name", "status")
    assert runs["testapp.KitParcel", "running"].value == 3
    assert runs["testapp.KitParcel", "completed"].value == 2
    assert runs["testapp.KitParcel", "failed"].value == 1
    durations = labelled(measured("reactor.run.duration"), "status")
    assert {key: point.count for key, point in durations.items()} == {
        ("completed",): 2,
        ("failed",): 1,
    }


def test_the_elements_of_a_map_share_their_time_series(measured):
    KitShipment(numbers=[1, 2, 3, -4]).start()
    drain()

    expected = {
        ("run", "book", "completed"): 1,
        ("run", "notify", "completed"): 1,
        ("run", "audit", "completed"): 1,
        ("run", "parcels.pack", "completed"): 3,
        ("run", "parcels.pack", "failed"): 1,
        ("undo", "parcels.pack", "completed"): 3,
        ("undo", "book", "completed"): 1,
    }
    counts = labelled(measured("reactor.steps"), "action", "step", "status")
    durations = labelled(measured("reactor.step.duration"), "action", "step", "status")
    assert {key: point.value for key, point in counts.items()} == expected
    assert {key: point.count for key, point in durations.items()} == expected
    assert all(point.sum > 0 for point in durations.values())
