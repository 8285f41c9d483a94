"""The web console: it stores results, shows them, and takes reviews."""
