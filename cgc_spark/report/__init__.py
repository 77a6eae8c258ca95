"""One HTML page about a workspace, made without Spark from a bounded sample of it."""
