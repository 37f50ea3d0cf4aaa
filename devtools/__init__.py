"""Throwaway servers and processes for the tests, the demo and the benchmarks."""
