"""tidegauge.yml as pydantic models."""
