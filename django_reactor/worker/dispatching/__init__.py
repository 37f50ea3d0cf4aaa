"""Taking executions into a process, and watching those in flight."""
