# ruff: noqa: E501
"""For each type of expectation, kwargs that pass and kwargs that fail, worked out by hand."""

from datetime import date, datetime

COLUMNS = {
    "id": ("INTEGER", [1, 2, 3, 4, 5]),
    "twin": ("INTEGER", [1, 2, 3, 4, 5]),
    "rest": ("INTEGER", [9, 8, 7, 6, 5]),
    "price": ("DOUBLE PRECISION", [1.5, 2.5, 2.5, 93.5, None]),
    "kind": ("VARCHAR(9)", ["a", "a", "b", "it's", None]),
    "doc": ("VARCHAR(20)", ['{"n": 1}', '{"n": 2}', '{"n": 2}', "{}", None]),
    "spelled": ("VARCHAR(20)", ["31/01/2026", "01/02/2026", "01/02/2026", None, None]),
    "blank": ("INTEGER", [None] * 5),
    "paid": ("BOOLEAN", [True, True, True, False, None]),
    "day": ("DATE", [date(2026, 1, n) for n in range(1, 6)]),
    "seen": ("TIMESTAMP", [datetime(2026, 1, n, 12) for n in range(1, 6)]),
}
NAMES = list(COLUMNS)


def on(column, **kwargs):
    return {"column": column, **kwargs}


def ends(low, high, **kwargs):
    return {"min_value": low, "max_value": high, **kwargs}


def pair(a, b, **kwargs):
    return {"column_A": a, "column_B": b, **kwargs}


def quantile(share, low, high):
    return on("id", quantile_ranges={"quantiles": [share], "value_ranges": [[low, high]]})


def binned(weights):
    return on("id", partition_object={"bins": [1, 3, 5], "weights": weights}, threshold=1e-9)


def compared(query):
    return {
        "base_query": "SELECT id FROM {batch}",
        "comparison_data_source_name": "same",
        "comparison_query": query,
    }


PAIRS = [[n, 10 - n] for n in range(1, 6)]
TYPES = {
    "table_row_count_to_be_between": (ends(5, None), ends(5, None, strict_min=True)),
    "table_row_count_to_equal": ({"value": 5}, {"value": 4}),
    "table_row_count_to_equal_other_table": ({"other_table_name": "items"}, {"other_table_name": "kinds"}),
    "table_column_count_to_be_between": (ends(11, 11), ends(None, 10)),
    "table_column_count_to_equal": ({"value": 11}, {"value": 12}),
    "table_columns_to_match_ordered_list": ({"column_list": NAMES}, {"column_list": NAMES[::-1]}),
    "table_columns_to_match_set": ({"column_set": ["ID"], "exact_match": False}, {"column_set": ["id"]}),
    "column_to_exist": (on("twin", column_index=1), on("twin", column_index=0)),
    "column_type_to_be": (on("id", type_="INTEGER"), on("id", type_="VARCHAR")),
    "column_min_to_be_between": (on("day", **ends("2026-01-01", "2026-01-01")), on("blank")),
    "column_max_to_be_between": (on("price", **ends(93.5, 93.5)), on("seen", **ends(None, "2026-01-05"))),
    "column_mean_to_be_between": (on("paid", **ends(0.75, 0.75)), on("price", **ends(20, 20))),
    "column_median_to_be_between": (on("price", **ends(2.5, 2.5)), on("id", **ends(3.1, 4))),
    "column_sum_to_be_between": (on("price", **ends(100, 100)), on("blank", **ends(0, 0))),
    "column_stdev_to_be_between": (on("id", **ends(1.58, 1.59)), on("id", **ends(1.41, 1.42))),
    "column_unique_value_count_to_be_between": (on("kind", **ends(3, 3)), on("kind", **ends(4, 4))),
    "column_proportion_of_unique_values_to_be_between": (on("kind", **ends(0.75, 0.75)), on("blank", **ends(0.1, 1))),
    "column_proportion_of_non_null_values_to_be_between": (on("kind", **ends(0.8, 0.8)), on("kind", **ends(0.9, 1))),
    "column_distinct_values_to_be_in_set": (on("kind", value_set=["a", "b", "it's", "z"]), on("kind", value_set=["a", None])),
    "column_distinct_values_to_contain_set": (on("day", value_set=["2026-01-02"]), on("kind", value_set=["a", "A"])),
    "column_distinct_values_to_equal_set": (on("paid", value_set=[True, False]), on("id", value_set=[1, 2])),
    "column_most_common_value_to_be_in_set": (on("kind", value_set=["a"]), on("id", value_set=[1])),
    "column_quantile_values_to_be_between": (quantile(0.3, 2, 2), quantile(0.3, 2.1, None)),
    "column_kl_divergence_to_be_less_than": (binned([0.4, 0.6]), binned([0.5, 0.5])),
    "column_values_to_be_null": (on("blank"), on("kind", mostly=0.21)),
    "column_values_to_not_be_null": (on("kind", mostly=0.8), on("kind")),
    "column_values_to_be_unique": (on("id"), on("kind", mostly=0.51)),
    "column_values_to_be_between": (on("price", **ends(1.5, 3, mostly=0.75)), on("seen", **ends("2026-01-01 12:00:01", None))),
    "column_values_to_be_in_set": (on("id", value_set=["1", 2, 3, 4, 5.0, "x"]), on("kind", value_set=["A", "b", "it's", None])),
    "column_values_to_not_be_in_set": (on("kind", value_set=["z", None]), on("kind", value_set=["it's"])),
    "column_values_to_be_of_type": (on("price", type_="float64"), on("kind", type_="IntegerType")),
    "column_values_to_be_in_type_list": (on("day", type_list=["STRING", "DATE"]), on("day", type_list=["int"])),
    "column_values_to_not_be_outliers": (on("id"), on("price")),
    "column_values_to_match_regex": (on("doc", regex="[{]"), on("kind", regex="^.$")),
    "column_values_to_not_match_regex": (on("kind", regex="A|a(?=x)"), on("kind", regex="t")),
    "column_values_to_match_regex_list": (on("kind", regex_list=["a", "[bs]"]), on("kind", regex_list=[".", "a"], match_on="all")),
    "column_values_to_not_match_regex_list": (on("kind", regex_list=["x", "y"]), on("kind", regex_list=["x", "b"])),
    "column_values_to_match_like_pattern": (on("spelled", like_pattern="[0-3]_/%"), on("kind", like_pattern="_")),
    "column_values_to_not_match_like_pattern": (on("kind", like_pattern="!%", escape="!"), on("kind", like_pattern="%'%")),
    "column_values_to_match_like_pattern_list": (on("kind", like_pattern_list=["_", "i%"]), on("kind", like_pattern_list=["%", "a"], match_on="all")),
    "column_values_to_not_match_like_pattern_list": (on("kind", like_pattern_list=["[ab]"]), on("kind", like_pattern_list=["x", "b"])),
    "column_values_to_match_strftime_format": (on("spelled", strftime_format="%d/%m/%Y"), on("spelled", strftime_format="%m/%d/%Y")),
    "column_values_to_match_json_schema": (on("doc", json_schema={"required": ["n"]}, mostly=0.75), on("doc", json_schema={"required": ["n"]})),
    "column_values_to_be_json_parseable": (on("doc"), on("kind")),
    "column_values_to_be_dateutil_parseable": (on("spelled"), on("doc")),
    "column_value_lengths_to_be_between": (on("kind", **ends(1, 4)), on("kind", **ends(2, None))),
    "column_value_lengths_to_equal": (on("spelled", value=10), on("kind", value=1)),
    "column_value_z_scores_to_be_less_than": (on("id", threshold=1.27, double_sided=True), on("id", threshold=1.26, double_sided=False)),
    "column_pair_values_to_be_equal": (pair("id", "twin"), pair("id", "blank")),
    "column_pair_values_a_to_be_greater_than_b": (pair("seen", "day"), pair("rest", "id")),
    "column_pair_values_to_be_in_set": (pair("id", "rest", value_pairs_set=PAIRS), pair("rest", "id", value_pairs_set=PAIRS)),
    "compound_columns_to_be_unique": ({"column_list": ["kind", "price"]}, {"column_list": ["kind", "blank"]}),
    "select_column_values_to_be_unique_within_record": ({"column_list": ["id", "blank"]}, {"column_list": ["id", "rest"]}),
    "multicolumn_sum_to_equal": ({"column_list": ["id", "rest"], "sum_total": 10}, {"column_list": ["id", "rest", "blank"], "sum_total": 10}),
    "multicolumn_values_to_be_equal": ({"column_list": ["id", "twin"]}, {"column_list": ["id", "twin", "rest"]}),
    "query_results_to_match_comparison": (compared("SELECT twin FROM items"), compared("SELECT rest FROM items")),
}  # fmt: skip
PORTABLE = {f"expect_{name}": cases for name, cases in TYPES.items()} | {
    "unexpected_rows_expectation": (
        {"unexpected_rows_query": "SELECT * FROM {batch} WHERE id > 5;"},
        {"unexpected_rows_query": "SELECT * FROM {batch} WHERE doc = '{{}}'"},
    )
}
ORDERED = {
    "expect_column_values_to_be_increasing": (on("price"), on("price", strictly=True)),
    "expect_column_values_to_be_decreasing": (on("rest", strictly=True), on("id")),
}


def statements():
    """SQL that makes the tables `items` and `kinds` on any engine."""

    def literal(value):
        if value is None or isinstance(value, int | float):
            return "NULL" if value is None else str(value)
        return "'" + str(value).replace("'", "''") + "'"

    rows = zip(*(values for _, values in COLUMNS.values()), strict=True)
    return [
        f"CREATE TABLE items ({', '.join(f'{n} {kind}' for n, (kind, _) in COLUMNS.items())})",
        "INSERT INTO items VALUES " + ", ".join(f"({', '.join(map(literal, r))})" for r in rows),
        "CREATE TABLE kinds (kind VARCHAR(9))",
        "INSERT INTO kinds VALUES ('a'), ('b'), (NULL)",
    ]
