"""Replaces a file that every module imports."""

WHOSE = "own module_utils"


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return type(name, (list,) if name.endswith("Multiple") else (Exception,), {"messages": []})
