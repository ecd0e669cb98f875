"""The stages, and all that knows of DVC, Prefect and `params.yaml`."""

import os

# Prefect's account of every task would bury the progress bars. The server still gets the states.
os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
