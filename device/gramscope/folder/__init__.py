"""The watched folder. It is only ever read."""
