"""Loads a user's file, and puts what goes wrong in their code into words."""

import difflib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any


class LoadError(Exception):
    """Its text is the whole reason."""


def load(file: str, symbol: str) -> Any:
    """Imports the file as a module that can import its siblings, and gives a callable of it."""
    path = Path(file).absolute()
    sys.argv = [file]
    sys.path.insert(0, str(path.parent))
    taken = path.stem in sys.modules or "." in path.stem
    module = ModuleType("kvcontract_kernel" if taken else path.stem)
    module.__file__ = str(path)
    if (path.parent / "__init__.py").exists():
        root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        sys.path.insert(1, str(root))
        module.__package__ = ".".join(path.parent.relative_to(root).parts)
    sys.modules[module.__name__] = module
    try:
        # Not through the bytecode cache, which misses an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        raise LoadError(f"importing it raised {describe(error, file)}") from error

    found: Any = module
    for name in symbol.split("."):
        if not hasattr(found, name):
            near = difflib.get_close_matches(name, dir(found), n=1)
            raise LoadError(f"it has no `{name}`" + "".join(f"; did you mean `{n}`?" for n in near))
        found = getattr(found, name)
    if not callable(found):
        raise LoadError(f"`{symbol}` cannot be called: its type is {type(found).__name__}")
    return found


def describe(error: BaseException, file: str) -> str:
    """The exception, and the last line that it passed in or beside the user's file."""
    folder = Path(file).absolute().parent
    text = " ".join(str(error).split())[:500]
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = Path(frame.f_code.co_filename)
        if path.parent == folder:
            place = f", at {Path(file).with_name(path.name)}:{line}"
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"
