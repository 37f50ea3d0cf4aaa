"""Secrets are encrypted when stored and masked when shown."""

import pytest
from pydantic import SecretBytes, SecretStr

from django_reactor.errors import CodeMismatch
from django_reactor.storage import codec
from tests.storage.codec_samples import Box, Payment, round_trip, stored

pytestmark = pytest.mark.matrix_skip

CARD = SecretStr("4242-4242")


def test_a_secret_is_readable_only_by_decoding():
    value = {"card": Box(content=CARD), "pin": SecretBytes(b"1234-5678")}
    tree = stored(value)

    assert round_trip(value) == value
    for text in (codec.dumps(tree), repr(codec.show(tree))):
        assert "4242-4242" not in text
        assert "1234-5678" not in text
    assert codec.plain(tree) == {"card": {"content": "**********"}, "pin": "**********"}


def test_secrets_are_compared_in_clear():
    assert stored(CARD) != stored(CARD)
    assert codec.same(stored({CARD}), stored({CARD}))
    assert not codec.same(stored(CARD), stored(SecretStr("other")))


def test_secrets_are_found_at_any_depth():
    value = [
        {CARD: (SecretBytes(b"pin"), SecretBytes(b"\xff"), SecretStr(""))},
        Payment(euros=1, **{"$": SecretStr("extra")}),
        {"$": "secret", "v": "only a dict"},
    ]
    assert sorted(codec.secrets_in(stored(value))) == ["4242-4242", "\\xff", "extra", "pin"]


def test_a_rotated_key_is_read_through_the_fallbacks(settings):
    tree = stored([CARD, 1])
    old_key, settings.SECRET_KEY = settings.SECRET_KEY, "rotated"

    with pytest.raises(CodeMismatch, match="SECRET_KEY_FALLBACKS") as caught:
        codec.decode(tree)
    assert codec.show(tree) == [codec.Unreadable(str(caught.value)), 1]
    assert codec.secrets_in(tree) == []
    assert codec.plain(tree) == ["**********", 1]

    settings.SECRET_KEY_FALLBACKS = [old_key]
    assert codec.decode(tree) == [CARD, 1]

    written_since = stored(CARD)
    settings.SECRET_KEY_FALLBACKS = []
    assert codec.decode(written_since) == CARD
