"""Times `cowork check` on copies of examples/pantry that have more and more skills."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SIZES = (15, 60, 240)
REPEATS = 3


def plugin_of(skills: int, folder: Path) -> Path:
    plugin = shutil.copytree(ROOT / "examples/pantry", folder / "pantry")
    for number in range(1, skills):
        page = shutil.copytree(plugin / "skills/stock", plugin / f"skills/stock-{number}") / "SKILL.md"
        page.write_text(page.read_text().replace("name: stock", f"name: stock-{number}"))
    return plugin


def seconds(cowork: str, plugin: Path) -> float:
    start = time.perf_counter()
    subprocess.run([cowork, "check", plugin], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cowork", default=str(ROOT / "target/dist/cowork"))
    cowork = parser.parse_args().cowork
    for skills in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            plugin = plugin_of(skills, Path(folder))
            print(f"{skills} skills: {statistics.median(seconds(cowork, plugin) for _ in range(REPEATS)):.1f} s")


if __name__ == "__main__":
    main()
