"""Databases with a DB-API driver: hooks, queries, checks and transfers."""
