"""The stages, and all that knows of DVC, Prefect and `params.yaml`."""

import atexit
import gc
import logging
import os
import sys

# Prefect's account of every task would bury the progress bars. The server still gets the states.
os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "CRITICAL")
logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # This one of its loggers has no setting.
# Otherwise any web page open in a browser on this machine could call a server that we start.
os.environ.setdefault("PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS", "http://127.0.0.1")
# A write for each change of a task's state would cost more than all else that Prefect does for the task.
os.environ.setdefault("PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE", "100")
# By default torch's idle threads spin for milliseconds, which on a busy machine starves the working ones.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
# oneDNN keeps a compiled kernel and its buffers for each of up to 1,024 shapes. Texts have so many lengths
# that fine-tuning grew by gigabytes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
# Importing torch or Prefect makes millions of lasting objects. Sweeping them again and again, and once
# more at exit, is a quarter of each process's start-up.
gc.set_threshold(100_000)
# Triton, which comes with a CUDA build of torch, reports as leaks all objects that the last sweep leaves.
atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())
