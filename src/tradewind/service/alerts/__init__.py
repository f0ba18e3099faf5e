"""Telling people of trouble with no change to a DAG: what it is, who hears of it, and how it gets to them."""
