"""Streams: a source of chunks read as frames, events or mapped values, and closed exactly once."""
