import os
import shutil
import subprocess
import sys

import pytest
from support.pages import CHROMIUM_FLAGS, Tab

import deteval

DESKTOP = {"width": 1300, "height": 900}


@pytest.fixture(scope="module")
def browsers():
    """Start a browser by name, once."""
    from playwright.sync_api import sync_playwright

    started = {}

    def start(name):
        names = {
            "chromium": ("chromium", "chromium-browser"),
            "firefox": ("firefox-esr", "firefox"),
        }
        program = next(filter(None, map(shutil.which, names[name])), None)
        if program is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {name} on PATH")
        if name == "firefox":
            return driver.firefox.launch(channel="moz-firefox", executable_path=program)
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # the sandbox does not start as root
        return driver.chromium.launch(
            executable_path=program, args=CHROMIUM_FLAGS, chromium_sandbox=not is_root
        )

    with sync_playwright() as driver:
        yield lambda name: started.get(name) or started.setdefault(name, start(name))
        for browser in started.values():
            browser.close()


@pytest.fixture
def browser_name():
    return "chromium"


@pytest.fixture
def visit(browsers, browser_name):
    """Open an address. The page may report no fault, and may ask for nothing from elsewhere."""
    tabs = []

    def open_tab(address, viewport=DESKTOP, **options):
        tabs.append(Tab(browsers(browser_name).new_page(viewport=viewport, **options), address))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.close()
        own = ("data:", tab.address.partition("#")[0])
        assert (tab.faults, [url for url in tab.requests if not url.startswith(own)]) == ([], [])


@pytest.fixture
def report_on(visit, tmp_path):
    """Write a report on some results, and open it."""

    def open_report(*results, **keywords):
        deteval.write_report(tmp_path / "report.html", *results, resamples=20, **keywords)
        return visit((tmp_path / "report.html").as_uri())

    return open_report


@pytest.fixture(scope="session")
def demo_pictures(fixtures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    subprocess.run([sys.executable, fixtures / "paint_demo.py", folder], check=True)
    return folder
