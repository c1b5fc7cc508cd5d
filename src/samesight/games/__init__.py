"""Small built-in games, written only against the public engine API."""
