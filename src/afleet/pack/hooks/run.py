"""The script in hooks.json. Python never caches a script's bytecode, so this does as little as it can."""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()  # the process is too short-lived to need it
    sys.dont_write_bytecode = "AFLEET_PROBE" in os.environ  # a probe must not write files
    plugin = __file__.rsplit("/", 3)[0]
    sys.path.append(plugin)
    __import__("pack.bytecode_importer").bytecode_importer.install_importer()
    __import__("pack.hooks.dispatch", fromlist=["main"]).main(plugin, *sys.argv[1:])
