"""From Python objects to storage."""
