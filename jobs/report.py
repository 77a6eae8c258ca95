"""`cgc report` for spark-submit."""

from cgc_spark.cli import main

if __name__ == "__main__":
    main("report")
