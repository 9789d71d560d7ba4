"""Rules about places that the server, workers and the command must all agree on."""


def is_relative(path: str) -> bool:
    """Whether a path stays under the folder that it is joined to, on any system."""
    # Windows' reading is the stricter one: it knows both kinds of slash, and drives.
    path = path.replace("\\", "/")
    anchored = path.startswith("/") or path[1:2] == ":"
    return not anchored and "/../" not in f"/{path}/" and "\0" not in path


def is_below(path: str) -> bool:
    """Whether it is relative, and names something other than the folder itself."""
    return is_relative(path) and not {"", "."}.issuperset(path.replace("\\", "/").split("/"))
