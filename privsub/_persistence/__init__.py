"""How fitted objects are saved: their public names, format versions and migrations."""
