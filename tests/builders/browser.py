"""A page of ours, open in the Chromium on PATH."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pytest

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@dataclass
class Opened:
    page: Any
    requests: list[str] = field(default_factory=list)
    """Everything that the page asked for besides itself. None of it is let through."""
    errors: list[str] = field(default_factory=list)
    """Script errors and console errors, among them what the page's own security policy blocked."""


@contextmanager
def open_page(path, width=1400, height=900):
    """Skips the test where there is no Chromium."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    address = path.resolve().as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET_FLAGS)
        opened = Opened(browser.new_page(viewport={"width": width, "height": height}))

        def admit(route):
            if route.request.url == address:
                route.continue_()
            else:
                opened.requests.append(route.request.url)
                route.abort()

        opened.page.route("**/*", admit)
        opened.page.on("pageerror", lambda error: opened.errors.append(str(error)))
        opened.page.on(
            "console", lambda line: opened.errors.append(line.text) if line.type == "error" else None
        )
        opened.page.goto(address)
        yield opened
        browser.close()
