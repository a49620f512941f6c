"""What a multi-process launcher says about this process."""

import os


def ranks_on_node() -> int:
    """How many ranks share this machine's CPUs and memory."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
