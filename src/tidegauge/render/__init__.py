"""Runs as people and programs read them: terminal, JSON, JUnit, Markdown, charts and HTML."""
