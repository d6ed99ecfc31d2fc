"""The `keyjoin` command: this process becomes the program."""

import os
import signal
import sys

from keyjoin._files import program_path


def main() -> None:
    # Python ignores it, and a program inherits that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program_path(), ["keyjoin", *sys.argv[1:]])


if __name__ == "__main__":
    main()
