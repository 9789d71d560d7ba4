"""Who runs what, and where: the queue, placement, leases, attempts and devices."""
