"""All that depends on what this process holds: claims, leases, steps and the worker."""
