"""The feature store. No other package reads or writes Parquet."""
