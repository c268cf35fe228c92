"""The reference code of the families that read only text."""

from pathlib import Path
from typing import Any

import torch
import transformers

from families.reference import Prepared, Question, Reference


class Translator(Reference):
    takes = ("text",)
    kind = "translation"

    def __init__(self, folder: Path, dtype: Any) -> None:
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def languages(self, tag: str) -> tuple[str, str]:
        """The source and the target that a request names."""
        if self.model.config.model_type in ("t5", "m2m_100"):
            return "en", "de"
        # For a bare "cmn", headrace would choose the tag that names the script.
        tags = getattr(self.tokenizer, "supported_language_codes", ())
        return "", tag or max(tags, key=lambda own: "_" in own, default="").strip("<>")

    def prepare(self, question: Question) -> Prepared:
        vocabulary = self.tokenizer.get_vocab()
        text, inputs = question.text, {}
        if self.model.config.model_type == "m2m_100":
            source, target = ("eng_Latn", "deu_Latn") if "eng_Latn" in vocabulary else ("en", "__de__")
            self.tokenizer.src_lang = source
            inputs = {"forced_bos_token_id": vocabulary[target]}
        elif self.model.config.model_type == "t5":
            tag = next((tag for tag in ("<2de>", "▁<2de>") if tag in vocabulary), None)
            text = f"<2de> {text}" if tag else f"translate English to German: {text}"
        elif question.target:
            text = f">>{question.target}<< {text}"
        inputs |= self.tokenizer(text, return_tensors="pt")
        start = torch.tensor([self.model.generation_config.decoder_start_token_id])
        return Prepared(inputs, {"source": inputs["input_ids"][0].numpy(), "prompt": start.numpy()})


class Decoder(Reference):
    takes = ("text",)
    kind = "chat"

    def __init__(self, folder: Path, dtype: Any) -> None:
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        # AutoTokenizer replaces some models' rules for splitting.
        self.tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)

    def prepare(self, question: Question) -> Prepared:
        if self.tokenizer.chat_template:
            # Without a clock, Llama 3's template writes its fixed date.
            options = {"add_generation_prompt": True, "return_tensors": "pt", "date_string": "26 Jul 2024"}
            inputs = self.tokenizer.apply_chat_template([{"role": "user", "content": question.text}], **options)
        else:
            inputs = self.tokenizer(question.text, return_tensors="pt")
        return Prepared(dict(inputs), {"prompt": inputs.input_ids[0].numpy()})
