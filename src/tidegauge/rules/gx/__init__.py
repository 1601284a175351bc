"""Translates Great Expectations suites to rules."""
