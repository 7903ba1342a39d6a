"""How the pool and its work look from outside. Nothing here changes them."""
