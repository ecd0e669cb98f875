"""The `table` reader."""
