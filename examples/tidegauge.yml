# The config that the examples here and compose.yaml use.
source: ${WAREHOUSE_URL}
schedule: 1h  # Only `tidegauge serve` reads this.
tables:
  orders:
    columns:
      order_id: [not_null, unique]
# alerts:
#   - slack: ${SLACK_WEBHOOK}
