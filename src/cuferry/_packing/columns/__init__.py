"""From columns to storage."""
