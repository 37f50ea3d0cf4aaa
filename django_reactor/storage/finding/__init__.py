"""Finding runs: what each is about, and lists that go by index."""
