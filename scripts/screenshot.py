"""Run the demo, and photograph its pages.

python scripts/screenshot.py            remakes docs/run.png
python scripts/screenshot.py FOLDER     every page: light, dark, and at a phone's width
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from rigci.local import local_farm

PICTURE = Path(__file__).parent.parent / "docs" / "run.png"
LOOKS = {"light": ("light", 1280), "dark": ("dark", 1280), "phone": ("light", 390)}


def pages(run: dict) -> dict[str, str]:
    repo = f"/repos/{run['repo']}"
    job = next(job for job in run["jobs"] if job["failures"])
    return {
        "home": "/",
        "run": f"/runs/{run['id']}",
        "job": f"/jobs/{job['id']}",
        "job-tests": f"/jobs/{job['id']}/tests",
        "artifacts": f"/runs/{run['id']}/artifacts",
        "board": repo,
        "runs": f"{repo}/runs",
        "tests": f"{repo}/tests",
        "test": f"{repo}/tests/history?{urlencode({'test': job['failures'][0]['test']})}",
        "trends": f"{repo}/trends",
        "lab": "/lab",
        "schedules": "/schedules",
        "missing": "/runs/404",
    }


def photograph(url: str, run: dict, folder: Path | None) -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        if folder is None:
            page.set_viewport_size({"width": 1200, "height": 1000})
            page.goto(url + pages(run)["run"])
            end = page.locator("#timeline").bounding_box()
            clip = {"x": 0, "y": 0, "width": 1200, "height": end["y"] + end["height"] + 20}
            page.screenshot(path=PICTURE, full_page=True, clip=clip)
            return
        for name, path in pages(run).items():
            page.goto(url + path)
            for look, (theme, width) in LOOKS.items():
                page.emulate_media(color_scheme=theme)
                page.set_viewport_size({"width": width, "height": 600})
                page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(RIGCI_HOME=home, LOGNAME="you")
        demo = subprocess.check_output([sys.executable, "-m", "rigci", "demo", "--json"])
        with local_farm(listen="127.0.0.1:0") as local:
            folder = Path(sys.argv[1]) if sys.argv[1:] else None
            photograph(local.server.url, json.loads(demo)["runs"][-1], folder)


if __name__ == "__main__":
    main()
