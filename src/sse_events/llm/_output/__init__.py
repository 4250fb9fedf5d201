"""Where a response's output goes: the `Writer` interface, and what its writers share."""
