"""The five stages, a module each. Start with pipeline.py, which calls them."""
