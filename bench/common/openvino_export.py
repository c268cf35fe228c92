"""Exports a Whisper or a T5 to OpenVINO at int8. It runs in the exporter's environment: CHECKPOINT FOLDER."""

import shutil
import sys
from pathlib import Path

import nncf
import openvino
from faster_whisper import decode_audio
from optimum.exporters.openvino import main_export
from optimum.intel import OVConfig
from transformers import AutoConfig, AutoFeatureExtractor

from common.environment import ROOT

ENCODER, DECODER = "openvino_encoder_model", "openvino_decoder_model"


def calibrated_encoder(model: str, encoder: openvino.Model) -> openvino.Model:
    """SmoothQuant on the examples, which no benchmark is scored on."""
    extractor = AutoFeatureExtractor.from_pretrained(model)
    paths = sorted(path for path in (ROOT / "examples").iterdir() if path.suffix in {".flac", ".mp3", ".opus"})
    windows = [extractor(decode_audio(str(path)), sampling_rate=16_000, return_tensors="np") for path in paths]
    data = nncf.Dataset([window.input_features for window in windows])
    return nncf.quantize(encoder, data, subset_size=len(paths), model_type=nncf.ModelType.TRANSFORMER)


def main() -> None:
    model, folder = sys.argv[1], Path(sys.argv[2])
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    whole, weights, calibrated = partial / "whole", partial / "weights", partial / "calibrated"
    hears = AutoConfig.from_pretrained(model).model_type == "whisper"
    task = "automatic-speech-recognition-with-past" if hears else "text2text-generation-with-past"
    main_export(model, whole, task=task, ov_config=OVConfig(dtype="fp32"), convert_tokenizer=hears)

    read = openvino.Core().read_model
    shutil.copytree(whole, weights, ignore=shutil.ignore_patterns(f"{ENCODER}.*", f"{DECODER}.*"))
    for part in (ENCODER, DECODER):
        openvino.save_model(nncf.compress_weights(read(whole / f"{part}.xml")), weights / f"{part}.xml")
    if hears:
        shutil.copytree(weights, calibrated)
        encoder = calibrated_encoder(model, read(whole / f"{ENCODER}.xml"))
        openvino.save_model(encoder, calibrated / f"{ENCODER}.xml")
    shutil.rmtree(whole)
    partial.rename(folder)


if __name__ == "__main__":
    main()
