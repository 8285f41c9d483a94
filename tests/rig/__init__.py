"""Real processes for tests and benchmarks: Mosquitto, the daemon, a subscriber, a small disk."""
