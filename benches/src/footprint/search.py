"""python search.py PORT: FastMCP's proxy for mcp.json, with its BM25 search in place of the list."""

import importlib
import json
import sys
from pathlib import Path

# FastMCP is installed only for the benchmark, where the linters do not look.
server = importlib.import_module("fastmcp.server")
search = importlib.import_module("fastmcp.server.transforms.search")

proxy = server.create_proxy(json.loads(Path("mcp.json").read_text()))
proxy.add_transform(search.BM25SearchTransform())
proxy.run(transport="http", port=int(sys.argv[1]), show_banner=False, log_level="WARNING")
