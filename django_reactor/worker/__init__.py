"""The process that runs background work: executions, timers, schedules and upkeep."""
