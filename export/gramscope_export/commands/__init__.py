"""The commands that need a run exported."""
