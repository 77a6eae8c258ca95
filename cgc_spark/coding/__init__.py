"""Descriptors in, feature vectors out."""
