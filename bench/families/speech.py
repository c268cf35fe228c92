"""The reference code of the families that transcribe."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import nn
from transformers.models.qwen3_asr.processing_qwen3_asr import LANGUAGE_CODE_TO_NAME
from transformers.models.qwen3_omni_moe.modeling_qwen3_omni_moe import Qwen3OmniMoeAudioEncoder

from families.media import RATE, signal_of
from families.reference import Prepared, Question, Reference


def tensors_in(folder: Path) -> dict[str, Any]:
    return {name: tensor for path in folder.glob("model*.safetensors") for name, tensor in load_file(path).items()}


def under(prefix: str, tensors: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def built(kind: Any, config: Any, tensors: dict[str, Any], dtype: Any) -> Any:
    model, faults = kind.from_pretrained(None, config=config, state_dict=tensors, dtype=dtype, output_loading_info=True)
    if faults["missing_keys"]:
        raise ValueError(f"the checkpoint lacks {sorted(faults['missing_keys'])}")
    return model


class Speech(Reference):
    takes = ("sound",)
    kind = "speech"


class Whisper(Speech):
    def __init__(self, folder: Path, dtype: Any) -> None:
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=dtype)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.extractor = transformers.WhisperFeatureExtractor(feature_size=self.model.config.num_mel_bins)

    def prepare(self, question: Question) -> Prepared:
        assert question.sound
        features = self.extractor(signal_of(question.sound), sampling_rate=RATE, return_tensors="pt").input_features
        if getattr(self.model.generation_config, "is_multilingual", True):
            self.tokenizer.set_prefix_tokens(language=question.language, task="transcribe")
        prompt = torch.tensor([self.tokenizer.prefix_tokens])
        stages = {"sound": features[0].T.numpy(), "prompt": prompt[0].numpy()}
        return Prepared({"input_features": features, "decoder_input_ids": prompt}, stages)


class QwenAsr(Speech):
    # Transformers reads only its own conversions of the maker's checkpoints.
    RENAMED = (
        ("thinker.audio_tower.proj", "model.multi_modal_projector.linear_"),
        ("thinker.audio_tower.", "model.audio_tower."),
        ("thinker.model.", "model.language_model."),
        ("thinker.", ""),
    )

    def __init__(self, folder: Path, dtype: Any) -> None:
        kind = transformers.Qwen3ASRForConditionalGeneration
        if thinker := json.loads((folder / "config.json").read_bytes()).get("thinker_config"):
            config = transformers.Qwen3ASRConfig(
                audio_config=thinker["audio_config"] | {"model_type": "qwen3_asr_encoder"},
                text_config=thinker["text_config"] | {"model_type": "qwen3"},
                audio_token_id=thinker["audio_token_id"],
                tie_word_embeddings=thinker["text_config"].get("tie_word_embeddings", True),
            )
            tensors = tensors_in(folder)
            for old, new in self.RENAMED:
                tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
            self.model = built(kind, config, tensors, dtype)
            self.model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
        else:
            self.model = kind.from_pretrained(folder, dtype=dtype)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        template = transformers.Qwen3ASRProcessor.get_processor_dict(folder)[0].get("chat_template")
        extractor = transformers.Qwen3ASRFeatureExtractor.from_pretrained(folder)
        self.processor = transformers.Qwen3ASRProcessor(extractor, self.tokenizer, template)

    def text_model(self) -> Any:
        return self.model.model.language_model

    def prepare(self, question: Question) -> Prepared:
        assert question.sound
        context = {"role": "system", "content": [{"type": "text", "text": question.hotwords}]}
        chat = [context, {"role": "user", "content": [{"type": "audio"}]}]
        prompt = self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        if question.language:
            prompt += f"language {LANGUAGE_CODE_TO_NAME[question.language]}<asr_text>"
        inputs = self.processor(text=[prompt], audio=[signal_of(question.sound)])
        sound = inputs.input_features[0].T[inputs.input_features_mask[0].bool()]
        return Prepared(dict(inputs), {"sound": sound.numpy(), "prompt": inputs.input_ids[0].numpy()})


class Audio8(Speech):
    """Put together from Transformers' parts, so that no code from the checkpoint is run."""

    MARKS = ("<|user|>", "<|begin_of_audio|>", "<|audio|>", "<|end_of_audio|>", "<|assistant|>")

    def __init__(self, folder: Path, dtype: Any) -> None:
        settings = json.loads((folder / "config.json").read_bytes())
        tensors = tensors_in(folder)
        own = {key: value for key, value in settings.items() if key not in ("model_type", "auto_map")}
        config = transformers.Qwen2Config(**own)
        self.model = built(transformers.Qwen2ForCausalLM, config, under("language_model.", tensors), dtype)
        audio = transformers.Qwen3OmniMoeAudioEncoderConfig(**settings["qwen3_asr_audio_config"])
        self.encoder = built(Qwen3OmniMoeAudioEncoder, audio, under("audio_encoder.", tensors), dtype)
        self.weights = {name: tensor.to(dtype) for name, tensor in under("audio_", tensors).items() if name[0] in "mp"}
        self.blocks = settings.get("qwen3_asr_mlp_tower_layers") or 4

        self.merged = json.loads((folder / "processor_config.json").read_bytes()).get("merge_factor", 4)
        self.extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
        self.tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
        self.model.generation_config = transformers.GenerationConfig(
            eos_token_id=self.tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|endoftext|>"]),
            suppress_tokens=self.tokenizer.convert_tokens_to_ids(list(self.MARKS)),
        )

    def text_model(self) -> Any:
        return self.model.model

    def prepare(self, question: Question) -> Prepared:
        assert question.sound
        options = {"sampling_rate": RATE, "padding": "longest", "return_tensors": "pt"}
        sound = self.extractor([signal_of(question.sound)], **options).input_features[0]
        user, start, audio, end, assistant = self.MARKS
        rows = max(1, (sound.shape[1] + 1) // 2 // self.merged)
        text = f"{user}{start}{audio * rows}{end}Please transcribe this audio.{assistant}"
        prompt = self.tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
        return Prepared({"input_ids": prompt, "sound": sound}, {"sound": sound.T.numpy(), "prompt": prompt[0].numpy()})

    def hear(self, sound: Any, rows: int) -> Any:
        def linear(name: str, x: Any) -> Any:
            return nn.functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

        def norm(name: str, x: Any) -> Any:
            return torch.layer_norm(x, x.shape[1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

        x = self.encoder(sound, feature_lens=torch.tensor([sound.shape[1]])).last_hidden_state
        for block in (f"mlp_tower.layers.{i}" for i in range(self.blocks)):
            x = x + linear(f"{block}.fc2", nn.functional.gelu(linear(f"{block}.fc1", norm(f"{block}.norm", x))))
        x = nn.functional.adaptive_avg_pool1d(norm("mlp_tower.final_norm", x).T, rows).T
        return linear("projector.1", norm("projector.0", x))

    def generate(self, inputs: dict[str, Any], **options: Any) -> Any:
        places = inputs["input_ids"] == self.model.config.audio_token_id
        embedded = self.model.get_input_embeddings()(inputs["input_ids"])
        embedded[places] = self.hear(inputs["sound"], int(places.sum()))
        return super().generate({"inputs_embeds": embedded}, **options)
