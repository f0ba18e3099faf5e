"""The loop that feeds events to the engine, commits its decisions and then carries them out."""
