"""Stand-ins for hardware that CI lacks. Each refuses what the real thing would."""
