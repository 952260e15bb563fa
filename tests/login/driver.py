"""The client that the conformance suite runs: a user who calls a tool, and logs in when told to."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

ROLLCALL = os.environ["ROLLCALL"]
CONFIG = Path("mcp.json")
LOGINS = 3


def configure(url: str) -> None:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {key: context[key] for key in ("client_id", "client_secret") if key in context}
    oauth["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
    if "client-credentials" in os.environ["MCP_CONFORMANCE_SCENARIO"]:
        oauth["grant"] = "client_credentials"
    entry = {"url": url, "oauth": oauth, "protocol": os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"]}
    CONFIG.write_text(json.dumps({"mcpServers": {"suite": entry}}))


def log_in() -> bool:
    """Plays the browser too: the suite's authorization server approves at once."""
    command = [ROLLCALL, "login", "suite", str(CONFIG), "--no-browser"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as login:
        for line in login.stderr or []:
            print(line, end="", file=sys.stderr)
            if line.startswith("  http"):
                urllib.request.urlopen(line.strip()).close()
    return login.returncode == 0


def main() -> int:
    configure(sys.argv[1])
    for logins in range(LOGINS + 1):
        call = subprocess.run(
            [ROLLCALL, "call", CONFIG, "suite__test-tool"], check=False, capture_output=True, text=True
        )
        print(call.stdout, call.stderr, file=sys.stderr)
        if "rollcall login" not in call.stdout + call.stderr:
            return call.returncode
        if logins == LOGINS or not log_in():
            break
    return 1


if __name__ == "__main__":
    sys.exit(main())
