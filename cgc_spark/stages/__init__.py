"""One Spark stage a file: partitions, broadcasts and reductions, and no mathematics."""
