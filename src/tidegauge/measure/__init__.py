"""From a table and its settings to series: buckets, metrics, plans and scans."""
