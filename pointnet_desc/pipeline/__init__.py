"""Enrich, cluster, match and verify: plain functions over records, with no I/O."""
