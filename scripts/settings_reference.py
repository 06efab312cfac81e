#!/usr/bin/env python3
"""Prints docs/options.md, from the options that the plugins declare.

scripts/settings_reference.py build/bin/reprise > docs/options.md
"""

import json
import subprocess
import sys
from typing import Any

OPENING = """# Plugins' options

`scripts/settings_reference.py` writes this page from what the plugins declare; `reprise plugins`
prints the same. [Settings](settings.md) has the core's keys, and how to set either kind.
"""


def allowed(option: dict[str, Any]) -> str:
    if "choices" in option:
        return ", ".join(f"`{choice}`" for choice in option["choices"])
    if "minimum" in option:
        return f"{option['type']}, {option['minimum']:,.15g} to {option['maximum']:,.15g}"
    return str(option["type"])


def section(plugin: dict[str, Any]) -> str:
    lines = [f"## `[plugin.{plugin['name']}]`", "", f"{plugin['summary']}.", ""]
    lines += ["| Option | Default | Takes | Meaning |", "| --- | --- | --- | --- |"]
    for option in plugin["options"]:
        default = option["default"] or '""'
        cells = [f"`{option['name']}`", f"`{default}`", allowed(option), option["help"]]
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def main() -> None:
    # No variable of the caller's may change a default.
    listing = subprocess.check_output([sys.argv[1], "plugins", "--json"], env={"HOME": "/"})
    plugins = sorted(json.loads(listing)["plugins"], key=lambda plugin: plugin["name"])
    print("\n".join([OPENING, *(section(it) for it in plugins if it["options"])]), end="")


if __name__ == "__main__":
    main()
