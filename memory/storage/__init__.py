"""How observations are held."""
