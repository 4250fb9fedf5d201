"""What both directions share: the failure contract, bounded output, refusing a field."""
