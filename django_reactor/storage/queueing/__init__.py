"""Who executes what, and when: claims, leases, and requests to an executor."""
