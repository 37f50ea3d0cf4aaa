"""The Django project and app that the benchmarks run."""
