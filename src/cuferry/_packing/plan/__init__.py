"""Layouts as nodes for the compiled loops, and the rules for values."""
