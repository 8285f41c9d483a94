"""Labelled images: finding, caching and splitting them."""
