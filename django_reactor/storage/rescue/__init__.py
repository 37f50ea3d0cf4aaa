"""Taking executions from a process that has ended, or has let its leases lapse."""
