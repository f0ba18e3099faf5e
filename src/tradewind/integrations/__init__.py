"""Operators and hooks for outside systems. Each imports its client library only when it is used."""
