"""One module per command, each with a click command named `command`.

Heavy imports go inside the functions, so that `--help` stays quick.
"""
