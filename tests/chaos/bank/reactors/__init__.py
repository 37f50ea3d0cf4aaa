from tests.chaos.bank.reactors import poisoned, transfers


def saga_for(terms):
    return getattr(poisoned if terms.is_poisoned else transfers, terms.kind)(terms=terms)
