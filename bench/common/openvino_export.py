"""Exports a Whisper or a T5 to OpenVINO with int8 weights. It runs in the exporter's environment: CHECKPOINT FOLDER."""

import shutil
import sys
from pathlib import Path

import nncf
import openvino
from optimum.exporters.openvino import main_export
from optimum.intel import OVConfig
from transformers import AutoConfig

ENCODER, DECODER = "openvino_encoder_model", "openvino_decoder_model"


def main() -> None:
    model, folder = sys.argv[1], Path(sys.argv[2])
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    whole, weights = partial / "whole", partial / "weights"
    hears = AutoConfig.from_pretrained(model).model_type == "whisper"
    task = "automatic-speech-recognition-with-past" if hears else "text2text-generation-with-past"
    main_export(model, whole, task=task, ov_config=OVConfig(dtype="fp32"), convert_tokenizer=hears)

    read = openvino.Core().read_model
    shutil.copytree(whole, weights, ignore=shutil.ignore_patterns(f"{ENCODER}.*", f"{DECODER}.*"))
    for part in (ENCODER, DECODER):
        openvino.save_model(nncf.compress_weights(read(whole / f"{part}.xml")), weights / f"{part}.xml")
    weights.rename(folder)
    shutil.rmtree(partial)


if __name__ == "__main__":
    main()
