"""Log lines, spans and metrics, all made by listening to signals."""
