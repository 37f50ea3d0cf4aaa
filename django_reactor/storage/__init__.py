"""The journal and its side tables. All SQL lives here."""
