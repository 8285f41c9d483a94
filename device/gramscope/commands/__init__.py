"""The `gramscope` command."""
