"""Starts the `trivet` command. It lies outside the package so that it need not import NumPy."""

import os
import sys


def main() -> None:
    command = os.path.join(os.path.dirname(__file__), "trivet", "trivet")
    if not os.path.exists(command):
        sys.exit("trivet: this package was built without the command (TRIVET_APPS=OFF)")
    os.execv(command, ["trivet", *sys.argv[1:]])
