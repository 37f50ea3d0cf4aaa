"""Judges one saga by what it left in the books, whatever the journal says about it."""

_ASIDES = ("notice", "receipt")


def judge(terms, moves):
    """`moves` counts its rows by (leg, "made" | "reversed"). Gives an outcome, or an anomaly."""
    if repeated := [move for move, count in moves.items() if count > 1]:
        return "doubled", f"{repeated} happened more than once"
    standing = {moves[leg, "made"] - moves[leg, "reversed"] for leg in terms.legs}
    if standing not in ({0}, {1}):
        return "torn", f"neither all nor nothing: {dict(moves)}"

    # Whoever cancels or abandons a saga may do so before any step, or between any two.
    may_stop_early = terms.cancelled or (terms.kind == "AbandonedTransfer" and terms.inline)
    expected = [] if may_stop_early else _certain_legs(terms)
    if missing := [leg for leg in expected if not moves[leg, "made"]]:
        return "lost", f"{missing} never happened"
    if standing == {0}:
        if terms.fails_at or may_stop_early:
            return "rolled back", None
        return "lost", "it was rolled back for no reason"
    if terms.fails_at or terms.cancelled:
        return "torn", "it stands, though it was declined or cancelled"
    return "settled", None


def _certain_legs(terms):
    return ["debit", *(_ASIDES if terms.kind == "DelayedTransfer" else ())]
