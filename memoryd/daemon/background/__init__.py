"""Work that no request asks for: scheduled jobs, the watcher, and lapsed leases."""
