"""Training on Petri dishes."""
