"""The server: sites, deployment and the console."""
