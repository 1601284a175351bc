"""The web app and its JSON API. They parse, call the Python API and draw."""
