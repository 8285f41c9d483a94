"""The `.gsm` file: a model with everything needed to run and check it."""
