"""The stages, and all that knows of DVC, Prefect and `params.yaml`."""
