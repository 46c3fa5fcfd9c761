"""A second model that reorders the classes a kNN proposes."""
