"""Links pyarrow's 100 MB of libraries on an idle core. Its import would hold the GIL for that."""

from __future__ import annotations

import ctypes
import sys
import threading
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from os import fsencode


def preload_pyarrow() -> None:
    """A library that fails to link is left for the import to report."""
    if sys.platform != "linux" or "pyarrow" in sys.modules or not (package := find_spec("pyarrow")):
        return
    core = PathFinder.find_spec("lib", package.submodule_search_locations or [])
    if core and core.origin:
        # One library is linked at a time. So this thread goes on with modules that have none, and
        # that are needed in any case; of these, `dataclasses` needs only that of `opcode`.
        import_module("opcode")
        threading.Thread(target=_link, args=(core.origin,), name="deteval", daemon=True).start()
        import_module("dataclasses")
        import_module("argparse")


def _link(path: str) -> None:
    ctypes.CDLL(None).dlopen(fsencode(path), sys.getdlopenflags())
    threading.Event().wait()  # Arrow's allocator takes this thread for the main one: it must stay
