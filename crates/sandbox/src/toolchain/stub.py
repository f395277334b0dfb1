"""Stands in for a module of Cowork's that is fetched when it is first imported."""

import importlib.machinery
import importlib.util
import os
import runpy
import subprocess
import sys


def _replace(supply: str, part: str, folder: str, name: str) -> None:
    if not os.path.isdir(folder) and subprocess.call([supply, part, f"python:{name}"]) != 0:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    if folder not in sys.path:
        stubs = os.path.dirname(__file__)
        sys.path.insert(sys.path.index(stubs) if stubs in sys.path else len(sys.path), folder)
    importlib.invalidate_caches()
    if __name__ == "__main__":
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        return
    # Asked for by its folder, since on the whole path this file would outrank a namespace package.
    spec = importlib.machinery.PathFinder.find_spec(name, [folder])
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if spec.loader:
        spec.loader.exec_module(module)
