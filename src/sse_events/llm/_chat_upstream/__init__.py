"""For a Chat upstream: translating the request, reading its stream, and writing Responses."""
