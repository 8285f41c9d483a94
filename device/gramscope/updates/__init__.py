"""Changing the model in service: what is allowed, where bundles are kept, and the work itself."""
