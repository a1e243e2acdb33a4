"""Reading the report: its embedded data in Python, and the page itself in a browser."""

import base64
import contextlib
import json
import re
import subprocess
import sys
import zlib
from urllib.parse import urlencode

CHROMIUM_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def unpacked(data):
    data = zlib.decompress(data)
    return json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")])


def scenes_of(report):
    """By the index of their image."""
    parts = re.findall(r'data-part="scenes">(.*?)</script>', report.html)
    scenes = [scene for part in parts for scene in unpacked(base64.b64decode(part))]
    return {scene["image"]: scene for scene in sorted(scenes, key=lambda scene: scene["image"])}


@contextlib.contextmanager
def viewing(*words, **keywords):
    """Run `deteval view` on a free port, and give its address and its process."""
    command = [sys.executable, "-m", "deteval", "view", *map(str, words), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **keywords) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())
            assert address, process.stderr.read()
            yield address[0], process
        finally:
            process.terminate()


class Tab:
    """A page in a browser. Each step waits until the page has drawn what follows from it."""

    def __init__(self, page, address):
        self.page, self.address, self.faults, self.requests = page, address, [], []
        page.set_default_timeout(20_000)
        page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(address)
        self.settle()

    def settle(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        self.page.wait_for_selector("body[aria-busy=false]", state="attached")
        return self

    def select(self, **selection):
        given = {key.rstrip("_"): value for key, value in selection.items() if value is not None}
        script = """(hash) => new Promise((done) => {
            if (location.hash.slice(1) === hash) return done();
            addEventListener("hashchange", () => done(), { once: true });
            location.hash = hash;
        })"""
        self.page.evaluate(script, urlencode(given, doseq=True))
        return self.settle()

    def click(self, selector):
        self.page.locator(selector).first.click()
        return self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self.settle()

    def text(self, selector):
        return " ".join(self.page.locator(selector).first.inner_text().split())

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def count(self, selector):
        return self.page.locator(selector).count()

    def figure(self, name):
        return float(self.page.get_attribute(f"#{name}", "data-value"))

    def kinds(self):
        script = "(all) => all.map((a) => [a.dataset.kind, a.querySelector('b').textContent])"
        pairs = self.page.eval_on_selector_all("#kinds a", script)
        return {kind: float(count.replace(",", "")) for kind, count in pairs}

    def table(self, parent):
        """Each row's cells as text, by the row's name and then by column."""
        script = """(rows) => rows.map((row) => Object.fromEntries(
            [...row.cells].map((cell) => [cell.dataset.column, cell.textContent])))"""
        rows = self.page.eval_on_selector_all(f"#{parent} tbody tr", script)
        return {row["name"]: row for row in rows}

    def matrix(self):
        script = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
        (_, *names), *rows = self.page.eval_on_selector_all("#matrix tr", script)
        return {
            (row[0], name): int(cell)
            for row in rows
            for name, cell in zip(names, row[1:], strict=True)
            if cell
        }
