"""Recipes: every setting of a pipeline, frozen and validated."""
