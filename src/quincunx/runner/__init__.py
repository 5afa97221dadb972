"""How work is handed out: threads, chunks, progress, executors and memory, once for all.

Replicate r is a pure function of (key, r), so none of this can change an answer.
"""

from quincunx.runner.chunks import Runner, Task
from quincunx.runner.memory import require_memory
from quincunx.runner.threads import spread

__all__ = ["Runner", "Task", "require_memory", "spread"]
