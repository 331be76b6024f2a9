"""The process of the code under test: SOCKET ARENA TARGET CHECKOUT [NAME=VALUE]..."""

import sys

import kernel_harness
import kernel_harness._worker as _worker

_worker.SOCKET_DESCRIPTOR, _worker.ARENA_DESCRIPTOR = map(int, sys.argv[1:3])
if "/" in sys.argv[3] and not sys.argv[3].endswith(".py"):
    from kernel_harness import plugin

    plugin.main(sys.argv[3], sys.argv[5:])
else:
    # A file that was written for the full tool finds the same names here.
    sys.modules["quantcheck"] = kernel_harness
    _worker.main(sys.argv[3:])
