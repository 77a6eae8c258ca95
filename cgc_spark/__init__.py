"""Bag-of-visual-words features and labels for large image collections."""
