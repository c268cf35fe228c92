"""tiny_checkpoint.py FAMILY FOLDER CHANGES: writes a family's tiny checkpoint, for bench/shapes.py to grow.

CHANGES is JSON: for the name of each of its JSON files, what to merge into it.
"""

import json
import sys
from functools import partial
from pathlib import Path

from gemma_models import write_gemma
from qwen_models import merged, write_qwen
from speech_decoders import write_audio8, write_qwen_asr

WRITERS = {
    "arkasr": write_audio8,
    "qwen3_asr": partial(write_qwen_asr, converted=True),
    "qwen3_vl": partial(write_qwen, family="qwen3_vl"),
    "qwen3_5": partial(write_qwen, family="qwen3_5"),
    "gemma4": write_gemma,
}

if __name__ == "__main__":
    folder = WRITERS[sys.argv[1]](Path(sys.argv[2]))
    for name, changes in json.loads(sys.argv[3]).items():
        (folder / name).write_text(json.dumps(merged(json.loads((folder / name).read_bytes()), changes)))
