"""Has Python import the workspace's files wherever it would import those of the user's checkout.

It is copied to a folder of its own as `sitecustomize.py`, beside `redirect.json`, and loaded
through PYTHONPATH. So it runs in the project's Python, and may use only the standard library.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

TYPE_CHECKING = False  # Importing `typing` would slow the start of every Python.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

_INSTALLED = ("site-packages", "dist-packages", "node_modules", ".git")
_SOURCE_FOLDERS = ("", "src", "lib", "python")
_FILE_URL = "file:///" if os.name == "nt" else "file://"
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def within(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(folder + os.sep))


class Places:
    """`roots` are the user's checkouts. What lies in a folder of `apart` is not theirs."""

    def __init__(self, roots: Sequence[str], workspace: str, apart: Sequence[str]) -> None:
        self._roots = sorted(roots, key=len, reverse=True)
        self._workspace = workspace
        self._apart = [one for one in apart if not any(within(root, one) for root in roots)]

    def twin(self, path: str) -> str | None:
        """Its place in the workspace, if it is the project's and not an installed tool's."""
        real = os.path.realpath(path) if os.path.isabs(path) else ""
        folder = next((root for root in self._roots if within(real, root)), None)
        if folder is None or any(within(real, one) for one in (self._workspace, *self._apart)):
            return None
        parts = [part for part in real[len(folder) :].split(os.sep) if part]
        if parts[:1] in (["bin"], ["Scripts"]) and _is_environment(folder):
            return None
        for part in parts:
            folder = os.path.join(folder, part)
            # setuptools keeps a tree of links in `build/__editable__.NAME`.
            if part in _INSTALLED or part.startswith("__editable__") or _is_environment(folder):
                return None
        return os.path.join(self._workspace, *parts)


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _ENVIRONMENT_MARKS)


class Finder:
    """It corrects what the other finders find, so it serves every kind of editable install."""

    def __init__(self, settings: dict[str, Any]) -> None:
        apart = [*settings["apart"], os.path.realpath(sys.base_prefix)]
        self._roots: list[str] = settings["roots"]
        self._workspace: str = settings["workspace"]
        self._places = Places(self._roots, self._workspace, apart)
        self._own: bool = settings["own"]
        self._unbuilt: dict[str, str] = settings["unbuilt"]
        self._refusals: str = settings["refusals"]
        self._copies = set() if self._own else self._installed_copies()

    def install(self) -> None:
        if self._places.twin(os.getcwd()) is None:
            sys.path[:] = self._search_path(sys.path)
            sys.meta_path.insert(0, self)
        elif not self._own:
            self._refuse("use $RIGCI_WORKSPACE where a command changes into your checkout")

    def _search_path(self, entries: Sequence[str]) -> list[str]:
        found = []
        for entry in entries:
            twin = self._places.twin(entry)
            found += [entry] if twin is None else [twin, entry] if self._own else [twin]
        return list(dict.fromkeys(found))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (one.find_spec(name, path, target) for one in later if hasattr(one, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None and path is None:
            return None if self._own else self._deleted(name)
        if spec is None:
            for folder in path or ():
                self._check_built(os.path.join(folder, name.rpartition(".")[2]))
        elif spec.origin and (twin := self._places.twin(spec.origin)):
            return self._moved(spec, twin)
        elif spec.origin in self._copies:
            self._refuse(
                f"use `pip install -e`, as the installed {name} is a copy of your checkout"
            )
        elif not spec.origin and isinstance(spec.submodule_search_locations, list):
            spec.submodule_search_locations = self._search_path(spec.submodule_search_locations)
        return spec

    def _moved(self, spec: ModuleSpec, twin: str) -> ModuleSpec | None:
        # One commit may have a package where the other has a module.
        is_package = os.path.basename(twin) == "__init__.py"
        stem = os.path.dirname(twin) if is_package else os.path.splitext(twin)[0]
        others = [os.path.join(stem, "__init__.py"), f"{stem}.py"] if twin.endswith(".py") else []
        for file in (twin, *others):
            if os.path.isfile(file):
                return spec_from_file_location(spec.name, file)
        if self._own:
            return spec
        self._check_built(os.path.join(os.path.dirname(twin), spec.name.rpartition(".")[2]))
        # With None, the next finder would find the checkout's file.
        raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)

    def _deleted(self, name: str) -> ModuleSpec | None:
        """An editable install's finder no longer finds what the change has deleted."""
        for folder in _SOURCE_FOLDERS:
            spec = PathFinder.find_spec(name, [os.path.join(self._workspace, folder)])
            if spec and spec.origin:
                file = os.path.relpath(spec.origin, self._workspace)
                if not all(os.path.exists(os.path.join(root, file)) for root in self._roots):
                    return spec
        return None

    def _check_built(self, stem: str) -> None:
        if file := self._unbuilt.get(stem):
            self._refuse(f"have a step build {file}, which exists only in your checkout")

    def _refuse(self, why: str) -> None:
        """The worker must hear of it even if the tests catch the error."""
        with open(self._refusals, "a", encoding="utf-8", errors="replace") as file:
            print(why, file=file)
        raise ImportError(f"rigci: {why}")

    def _installed_copies(self) -> set[str]:
        import json
        from glob import escape, glob
        from urllib.parse import unquote

        files = set()
        for folder in sys.path:
            for record in glob(os.path.join(escape(folder), "*.dist-info", "direct_url.json")):
                with open(record, "rb") as opened:
                    source = json.load(opened)
                place = unquote(source["url"]).partition(_FILE_URL)[2]
                if ("dir_info" in source or "/dist/" in place) and self._places.twin(place):
                    listing = os.path.join(os.path.dirname(record), "RECORD")
                    with open(listing, encoding="utf-8") as lines:
                        names = [line.rsplit(",", 2)[0] for line in lines]
                    files |= {os.path.normpath(os.path.join(folder, name)) for name in names}
        return files


def _install() -> None:
    import json

    here = os.path.dirname(__file__)
    with open(os.path.join(here, "redirect.json"), encoding="ascii") as file:
        finder = Finder(json.load(file))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    with suppress(FileNotFoundError):  # The current folder has been deleted.
        finder.install()
    # The module that this one hides.
    if (spec := PathFinder.find_spec(__name__)) and spec.loader:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    _install()
