"""The command `mcp-rollcall`, which uvx and pipx look for. It runs the wheel's binary, `rollcall`."""

import os
import signal
import subprocess
import sys
from importlib.metadata import files


def main() -> None:
    binary = next(file for file in files("mcp-rollcall") or [] if file.stem == "rollcall").locate()
    command = [os.path.normpath(str(binary)), *sys.argv[1:]]
    leave_uvx(os.path.dirname(command[0]))
    if sys.platform == "win32":
        # The console sends Ctrl-C to both processes.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def leave_uvx(scripts: str) -> None:
    """uvx puts its own environment first on PATH, where a server's `python` would find none of its modules."""
    first, _, rest = os.environ.get("PATH", "").partition(os.pathsep)
    is_for_this_run = "UV" in os.environ and os.environ.get("VIRTUAL_ENV") != sys.prefix != sys.base_prefix
    if is_for_this_run and os.path.realpath(first) == os.path.realpath(scripts):
        os.environ["PATH"] = rest
