"""An LLM's answer as Python values: one more writer for the converters' readers."""
