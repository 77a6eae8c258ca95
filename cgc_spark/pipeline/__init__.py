"""The commands as functions: which stages must run, and in what order."""
