name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian has the database servers and Chromium as ordinary packages.
    container: python:3.14-bookworm
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - run: .ci/run
