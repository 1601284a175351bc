"""Fixed assertions about a table. Config rules, SQL tests and suites all become these."""
