"""Long runs that look for lost, repeated or stuck work. Each is `python -m reliability.NAME`."""
