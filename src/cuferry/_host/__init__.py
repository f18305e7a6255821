"""Threads, pages, tables and byte sources: what packing and the back ends share."""
