"""The protocols' shapes and tables. Nothing here knows of a stream or a request."""
