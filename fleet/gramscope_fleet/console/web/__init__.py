"""Pages, and the guards in front of them."""
