"""Reads Python objects in bulk. Every use of the interpreter's private layout is here."""
