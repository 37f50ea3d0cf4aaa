"""Runs generated reactors on the real engine and database, with a seeded order of events.

`shapes` describes reactors, `building` makes classes of them and `model` says what they should do.
`simulation` plays callers and workers over a `wire` that can fail, and `audit` judges the result.
For parallel steps, `crews` interleaves bodies, and `siblings` holds them against their `order`.
"""
