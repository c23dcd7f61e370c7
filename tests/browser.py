"""Drives headless Chromium on local files, over its debugging pipe."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
    "disable-sync remote-debugging-pipe"
)


class Tab:
    def __init__(self, process):
        self._process, self._ids, self._unread, self._session = process, count(1), b"", {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime"):
            self.send(f"{domain}.enable")

    def send(self, method, **parameters):
        number = next(self._ids)
        message = {"id": number, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        reply = self.wait(lambda message: message.get("id") == number)
        assert "error" not in reply, reply
        return reply["result"]

    def wait(self, is_wanted):
        while True:
            while b"\0" not in self._unread:
                self._unread += (more := self._process.stdout.read(1 << 20))
                assert more, "the browser has stopped"
            message, _, self._unread = self._unread.partition(b"\0")
            self.events.append(json.loads(message))
            if is_wanted(self.events[-1]):
                return self.events[-1]

    def open(self, path, width=1280, height=800):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.send("Page.navigate", url=Path(path).resolve().as_uri())
        self.wait(lambda message: message.get("method") == "Page.loadEventFired")

    def value(self, code):
        found = self.send("Runtime.evaluate", expression=code, returnByValue=True, userGesture=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def text(self, selector):
        return " ".join(self.value(f"document.querySelector({selector!r}).innerText").split())

    def click(self, selector):
        self.value(f"document.querySelector({selector!r}).click()")

    def type(self, selector, text):
        self.value(f"document.querySelector({selector!r}).focus()")
        self.send("Input.insertText", text=text)

    def download(self, selector):
        """Into the current folder."""
        self.send("Browser.setDownloadBehavior", behavior="allow", downloadPath=os.getcwd(), eventsEnabled=True)
        self.click(selector)
        self.wait(lambda message: message.get("params", {}).get("state") == "completed")


@contextmanager
def browser(profile):
    flags = [f"--{flag}" for flag in FLAGS.split()] + ["--no-sandbox"] * (os.geteuid() == 0)
    # Chromium reads commands from descriptor 3 and replies on 4.
    command = ["sh", "-c", 'exec timeout 120 "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
    with subprocess.Popen(
        [*command, f"--user-data-dir={profile}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
