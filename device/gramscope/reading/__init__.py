"""From a frame's pixels to its result."""
