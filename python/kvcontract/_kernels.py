"""Names a function object to the program, which runs it in another process."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Kernel = Callable[[Any], object]


def name_in_file(kernel: Kernel) -> str | None:
    """FILE:NAME, if importing a file gives this very object."""
    module = sys.modules.get(getattr(kernel, "__module__", ""))
    file = getattr(module, "__file__", None) or ""
    name = getattr(kernel, "__qualname__", "")
    found = functools.reduce(lambda held, part: getattr(held, part, None), name.split("."), module)
    if found is not kernel or not file.endswith(".py"):  # type: ignore[comparison-overlap]
        return None
    path = Path(file)
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{name}"


def module_that_holds(kernel: Kernel) -> str:
    """The text of a module whose `kernel` is a copy of a lambda, a closure or the like."""
    try:
        import cloudpickle
    except ImportError:
        raise TypeError(
            f"{kernel!r} has to be sent to another process: define it at the top level of a file, "
            "or install cloudpickle"
        ) from None
    return f"import pickle\n\nkernel = pickle.loads({cloudpickle.dumps(kernel)!r})\n"
