"""How fitted objects are saved: the names that they go by, format versions and migrations."""
