"""The HTTP server around the relays. Its one interface is `sse-events gateway`."""

__all__: list[str] = []
