"""What every relay does: frames to payloads, the response's progress, and stats."""
