"""For a Responses upstream: translating the request, reading its stream, and writing Chat."""
