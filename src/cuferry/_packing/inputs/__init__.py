"""Brings what users give, from any library, into a few forms."""
