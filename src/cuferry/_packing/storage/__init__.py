"""Packed bytes: pools, places, images and relocation."""
