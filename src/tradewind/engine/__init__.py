"""What happens next. Events in, decisions out, time as an argument: nothing here does I/O or reads a clock."""
