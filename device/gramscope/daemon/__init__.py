"""`gramscope run`: from a source, through the model and the journal, to the broker."""
