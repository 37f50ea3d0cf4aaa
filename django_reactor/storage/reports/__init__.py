"""Where `context.report()` is kept."""
