from cgc_spark.stages.reduction import tree_sum


def test_a_tree_of_sums_counts_each_element_once(spark):
    assert tree_sum(spark.sparkContext.parallelize(range(1, 10), 11)) == 45
    assert tree_sum(spark.sparkContext.parallelize([], 1)) is None
