"""The process that runs background work: RQ workers, timers and recovery."""
