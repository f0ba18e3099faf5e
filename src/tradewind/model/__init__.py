"""Plain data that crosses boundaries. Nothing here does I/O or reads a clock."""
