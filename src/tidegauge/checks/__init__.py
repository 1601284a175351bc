"""From series, schemas and rules to findings."""
