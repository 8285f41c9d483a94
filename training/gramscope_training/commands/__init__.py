"""The commands of the `[train]` extra."""
