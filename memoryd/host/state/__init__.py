"""What the whole host shares: the catalog and its tables, leases, locks, and the clock."""
