"""JSON as every protocol needs it: decoded, measured, or read in part."""
