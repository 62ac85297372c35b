"""The readers of each format. `registry.py` lists them."""
