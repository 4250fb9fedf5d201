"""A Responses server: the request up, reading its stream, and writing Chat Completions."""
