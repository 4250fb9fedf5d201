"""From frames to payloads, and the `Reader` interface. It imports no protocol."""
