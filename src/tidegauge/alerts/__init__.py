"""Tells people of incidents: what is due, in which words, and through which channel."""
