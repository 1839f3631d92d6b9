"""Opens a page in headless Chromium."""

import re
import shutil
import subprocess

import pytest

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> & 'a.b[0]'"


def drawn(page, script, width=1200):
    """The page after its scripts and then `script` have run with no network, without them."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    page.write_text(f"{page.read_text()}<script>setTimeout(() => {{{script}}}, 5000)</script>")
    line = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    line += ["--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=10000"]
    line += [f"--window-size={width},800", f"--user-data-dir={page.parent / 'profile'}"]
    done = subprocess.run(
        [*line, page.as_uri()], capture_output=True, text=True, timeout=300, check=True
    )
    return re.sub(r"<script.*?</script>", "", done.stdout, flags=re.DOTALL)
