# Copy to .github/workflows/ in the repository that has tidegauge.yml.
name: Orders

on:
  schedule:
    - cron: "0 7 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: orders

jobs:
  orders:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Install
        run: pip install "tidegauge[postgres] @ git+${TIDEGAUGE_GIT_URL:?Set it to the URL of tidegauge}"
        env:
          TIDEGAUGE_GIT_URL: ${{ vars.TIDEGAUGE_GIT_URL }}
      - name: Check
        run: tidegauge monitor --fail-on fail --store "${STORE:?Set the secret TIDEGAUGE_STORE}"
        env:
          WAREHOUSE_URL: ${{ secrets.WAREHOUSE_URL }}
          # A PostgreSQL URL or a bucket. The runner's disk would forget what has been alerted.
          STORE: ${{ secrets.TIDEGAUGE_STORE }}
      - name: Publish
        run: echo Publish the tables here.
