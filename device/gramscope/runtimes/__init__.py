"""Engines that run a bundle's networks, and the choice between them."""
