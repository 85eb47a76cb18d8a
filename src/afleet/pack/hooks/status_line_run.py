"""The script in settings.json. Python never caches a script's bytecode, so this only calls `main`."""

import sys

if __name__ == "__main__":
    plugin = __file__.rsplit("/", 3)[0]
    sys.path.append(plugin)
    __import__("pack.hooks.status_line", fromlist=["main"]).main(plugin)
