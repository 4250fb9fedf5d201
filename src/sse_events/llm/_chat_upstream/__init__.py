"""A Chat Completions server: the request up, reading its stream, and writing Responses."""
