"""Recipes: which network to train, and how."""
