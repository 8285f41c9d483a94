"""The console's database and image files."""
