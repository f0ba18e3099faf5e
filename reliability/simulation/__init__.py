"""Seeded histories of the real scheduler, engine and store on a virtual clock, with every commit checked."""
