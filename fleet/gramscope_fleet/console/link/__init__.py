"""The console's side of MQTT."""
