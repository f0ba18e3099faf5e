"""The built-in operators, sensors and triggers: those that need no outside system."""
