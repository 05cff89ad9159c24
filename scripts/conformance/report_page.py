#!/usr/bin/env python3
"""Opens every kind of HTML report in Chromium, light, dark and narrow, and keeps screenshots.

Usage: scripts/conformance/report_page.py [SAMPLE...]
Needs `chromium` on the PATH. Fails if a page overflows, makes a request, has text that is too
faint to read, or lets planted markup be anything but text.
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import WORK, run_inside
from report_samples import PLANTED, SAMPLES, lay_out, render

VIEWS = {"light": ("light", 1100), "dark": ("dark", 1100), "narrow": ("light", 340)}

# Whatever reaches past its card or the window. Only a table may, within a box that scrolls.
OVERFLOWS = """() => [...document.querySelectorAll('main *')].filter(element => {
  if (element.parentElement.closest('.scrolls')) return false;
  const own = element.getBoundingClientRect();
  const frame = (element.parentElement.closest('.card') ?? document.body).getBoundingClientRect();
  return own.width > 0 && (own.right > frame.right + 1 || own.left < frame.left - 1);
}).map(element => element.outerHTML.slice(0, 80))"""

# Text below WCAG's contrast of 4.5 against the nearest background.
FAINT = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const luminance = colour => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(byte => byte / 255)
      .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === 'rgba(0, 0, 0, 0)' ? behind(element.parentElement) : colour;
  };
  return [...document.querySelectorAll('main *')].filter(element => {
    if (![...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE)) return false;
    const ratio = luminance(getComputedStyle(element).color) / luminance(behind(element));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map(element => element.outerHTML.slice(0, 80));
}"""


def inspect(page: Any, path: Path, screenshots: Path) -> None:
    requests: list[str] = []
    complaints: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    backgrounds = {}
    for opened in (False, True):
        for view, (scheme, width) in VIEWS.items():
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 400})
            if not opened:
                page.screenshot(path=screenshots / f"{path.stem}-{view}.png", full_page=True)
                continue
            backgrounds[view] = page.evaluate("getComputedStyle(document.body).backgroundColor")
            assert page.evaluate("document.documentElement.scrollWidth") <= width, view
            assert not (found := page.evaluate(OVERFLOWS)), (view, found)
            assert not (found := page.evaluate(FAINT)), (view, found)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert backgrounds["light"] != backgrounds["dark"]
    assert requests == [path.as_uri()] and not complaints, (requests, complaints)
    assert page.locator("img, script, a, iframe, [onerror]").count() == 0
    if path.stem in ("planted", "planted-family", "many"):
        assert PLANTED[PLANTED.index("<img") : PLANTED.index("```")] in page.inner_text("main")


def main() -> None:
    run_inside("report-page", ["numpy", "playwright"])
    from playwright.sync_api import sync_playwright

    screenshots = WORK / "screenshots"
    screenshots.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        folder = Path(temporary)
        lay_out(folder)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in sys.argv[1:] or SAMPLES:
            render(folder, name)
            page = browser.new_page()
            inspect(page, folder / "out" / f"{name}.html", screenshots)
            page.close()
            print(f"{name}: good in {len(VIEWS)} views")
    print(f"The screenshots are in {screenshots}")


if __name__ == "__main__":
    main()
