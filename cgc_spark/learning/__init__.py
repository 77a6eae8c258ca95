"""Classifiers, metrics and transforms over feature vectors."""
