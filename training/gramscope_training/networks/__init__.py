"""The networks. Each maps a batch of stain to logits and an embedding."""
