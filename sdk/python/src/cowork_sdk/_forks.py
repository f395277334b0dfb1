"""Keeps gRPC from killing this process's children. It must be imported before gRPC starts.

Where `subprocess` forks, gRPC starts its threads again in the child. They abort it when its descriptors are closed.
"""

import os
import sys

# Since Python 3.10 it uses vfork on Linux, which gRPC does not see.
if sys.version_info < (3, 10) or sys.platform != "linux":
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
