"""The rule behind each type of expectation. A function's parameters are that type's kwargs."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from tidegauge.config.values import Model
from tidegauge.errors import TidegaugeError
from tidegauge.rules import formats, queries, relations, statistics, structure, values
from tidegauge.rules.divergence import Share, divergence_below
from tidegauge.rules.model import Subject
from tidegauge.rules.operands import Limits
from tidegauge.rules.values import Ignore

MatchOn = Literal["any", "all"]
_BOTH: Ignore = "both_values_are_missing"
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{batch\}")


class QuantileRanges(Model):
    quantiles: list[Share]
    value_ranges: list[tuple[Any, Any]]


def _bounded(
    rule: Callable[..., Any],
    subject: Subject,
    column: str,
    min_value: Any = None,
    max_value: Any = None,
    strict_min: bool = False,
    strict_max: bool = False,
) -> Any:
    return rule(subject, column, Limits(min_value, max_value, strict_min, strict_max))


def _counted(
    rule: Callable[..., Any],
    subject: Subject,
    min_value: int | float | None = None,
    max_value: int | float | None = None,
    strict_min: bool = False,
    strict_max: bool = False,
) -> Any:
    return rule(subject, Limits(min_value, max_value, strict_min, strict_max))


def _exactly(rule: Callable[..., Any], subject: Subject, value: int) -> Any:
    return rule(subject, Limits(value, value))


def _length(subject: Subject, column: str, value: int) -> Any:
    return values.length_between(subject, column, Limits(value, value))


def _lengths(
    subject: Subject,
    column: str,
    min_value: int | None = None,
    max_value: int | None = None,
    strict_min: bool = False,
    strict_max: bool = False,
) -> Any:
    return _bounded(
        values.length_between, subject, column, min_value, max_value, strict_min, strict_max
    )


def _type(subject: Subject, column: str, type_: str) -> Any:
    return structure.of_type(subject, column, [type_])


def _unique(subject: Subject, column: str) -> Any:
    return relations.unique(subject, [column])


def _quantiles(
    subject: Subject, column: str, quantile_ranges: QuantileRanges, allow_relative_error: Any = None
) -> Any:
    shares, ends = quantile_ranges.quantiles, quantile_ranges.value_ranges
    if not shares or len(shares) != len(ends):
        raise TidegaugeError("quantile_ranges needs one range for each quantile.")
    return statistics.quantiles(subject, column, shares, [Limits(*pair) for pair in ends])


def _regex(wanted: bool, subject: Subject, column: str, regex: str) -> Any:
    return formats.search(subject, column, [regex], wanted=wanted)


def _regexes(
    wanted: bool, subject: Subject, column: str, regex_list: list[str], match_on: MatchOn = "any"
) -> Any:
    every = wanted and match_on == "all"
    return formats.search(subject, column, regex_list, every=every, wanted=wanted)


def _like(
    wanted: bool, subject: Subject, column: str, like_pattern: str, escape: str | None = None
) -> Any:
    return formats.like(subject, column, [like_pattern], escape, wanted=wanted)


def _likes(
    wanted: bool,
    subject: Subject,
    column: str,
    like_pattern_list: list[str],
    match_on: MatchOn = "any",
    escape: str | None = None,
) -> Any:
    every = wanted and match_on == "all"
    return formats.like(subject, column, like_pattern_list, escape, every=every, wanted=wanted)


def _equal(subject: Subject, column_A: str, column_B: str, ignore_row_if: Ignore = _BOTH) -> Any:
    return values.compared(subject, column_A, "=", column_B, ignore_row_if)


def _greater(
    subject: Subject,
    column_A: str,
    column_B: str,
    or_equal: bool | None = None,
    ignore_row_if: Ignore = _BOTH,
) -> Any:
    return values.compared(subject, column_A, ">=" if or_equal else ">", column_B, ignore_row_if)


def _pairs(
    subject: Subject,
    column_A: str,
    column_B: str,
    value_pairs_set: list[tuple[Any, Any]],
    ignore_row_if: Ignore = _BOTH,
) -> Any:
    return values.tuple_in_set(subject, [column_A, column_B], value_pairs_set, ignore_row_if)


def _unexpected_rows(subject: Subject, unexpected_rows_query: str) -> Any:
    return queries.no_rows(subject, "query", _with_batch(subject, unexpected_rows_query))


def _comparison(
    subject: Subject, base_query: str, comparison_data_source_name: str, comparison_query: str
) -> Any:
    base = _with_batch(subject, base_query)
    return queries.same_rows(subject, base, comparison_data_source_name, comparison_query)


def _with_batch(subject: Subject, query: str) -> str:
    table = subject.engine.render(subject.table.sql)
    return _PLACEHOLDER.sub(lambda found: table if len(found[0]) > 2 else found[0][0], query)


_STATISTICS: dict[str, Any] = {
    "min": partial(statistics.extreme, "minimum"),
    "max": partial(statistics.extreme, "maximum"),
    "mean": partial(statistics.statistic, "mean"),
    "median": partial(statistics.statistic, "median"),
    "sum": partial(statistics.statistic, "sum"),
    "stdev": partial(statistics.statistic, "deviation"),
    "unique_value_count": partial(statistics.distinct_count, False),
    "proportion_of_unique_values": partial(statistics.distinct_count, True),
    "proportion_of_non_null_values": statistics.present_share,
}
_BY_PREFIX: dict[str, dict[str, Any]] = {
    "expect_table_": {
        "row_count_to_be_between": partial(_counted, statistics.row_count),
        "row_count_to_equal": partial(_exactly, statistics.row_count),
        "row_count_to_equal_other_table": statistics.row_count_equals_other,
        "column_count_to_be_between": partial(_counted, structure.column_count),
        "column_count_to_equal": partial(_exactly, structure.column_count),
        "columns_to_match_ordered_list": structure.columns_in_order,
        "columns_to_match_set": structure.columns_in_set,
    },
    "expect_column_": {
        **{f"{name}_to_be_between": partial(_bounded, rule) for name, rule in _STATISTICS.items()},
        "to_exist": structure.exists,
        "type_to_be": _type,
        "distinct_values_to_be_in_set": partial(statistics.distinct_values, True, False),
        "distinct_values_to_contain_set": partial(statistics.distinct_values, False, True),
        "distinct_values_to_equal_set": partial(statistics.distinct_values, True, True),
        "most_common_value_to_be_in_set": statistics.most_common_in_set,
        "quantile_values_to_be_between": _quantiles,
        "kl_divergence_to_be_less_than": divergence_below,
        "value_lengths_to_be_between": _lengths,
        "value_lengths_to_equal": _length,
        "value_z_scores_to_be_less_than": relations.z_scores_below,
        "pair_values_to_be_equal": _equal,
        "pair_values_a_to_be_greater_than_b": _greater,
        "pair_values_to_be_in_set": _pairs,
    },
    "expect_column_values_to_": {
        "be_null": values.null,
        "not_be_null": values.not_null,
        "be_unique": _unique,
        "be_between": partial(_bounded, values.between),
        "be_in_set": values.in_set,
        "not_be_in_set": values.not_in_set,
        "be_of_type": _type,
        "be_in_type_list": structure.of_type,
        "be_increasing": partial(relations.ordered, True),
        "be_decreasing": partial(relations.ordered, False),
        "not_be_outliers": relations.no_outliers,
        "match_regex": partial(_regex, True),
        "not_match_regex": partial(_regex, False),
        "match_regex_list": partial(_regexes, True),
        "not_match_regex_list": partial(_regexes, False),
        "match_like_pattern": partial(_like, True),
        "not_match_like_pattern": partial(_like, False),
        "match_like_pattern_list": partial(_likes, True),
        "not_match_like_pattern_list": partial(_likes, False),
        "match_strftime_format": formats.has_time_format,
        "match_json_schema": formats.fits_json_schema,
        "be_json_parseable": formats.is_json,
        "be_dateutil_parseable": formats.is_date,
    },
    "expect_": {
        "compound_columns_to_be_unique": relations.unique,
        "select_column_values_to_be_unique_within_record": values.all_different,
        "multicolumn_sum_to_equal": values.sum_equals,
        "multicolumn_values_to_be_equal": values.equal,
        "query_results_to_match_comparison": _comparison,
    },
    "": {"unexpected_rows_expectation": _unexpected_rows},
}
TYPES = {
    prefix + rest: rule for prefix, rules in _BY_PREFIX.items() for rest, rule in rules.items()
}
