"""The headrace command, with fsspec's file systems."""

import os
import sys

from headrace import _core


def main() -> None:
    # Each upload to Hugging Face would draw over the job's own bar.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    sys.exit(_core.run_program([os.fsencode(word) for word in sys.argv[1:]]))


if __name__ == "__main__":
    main()
