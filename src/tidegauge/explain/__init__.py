"""From findings to incidents: grouping, the causing segment, downstream impact."""
