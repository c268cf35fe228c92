"""What the reference code of every family has in common. Stages are named as in tests/tools/stages.cc."""

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray

Stages = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Question:
    kind: str  # speech, translation or chat
    text: str = ""
    sound: Path | None = None
    still: Path | None = None
    video: Path | None = None
    language: str = ""
    hotwords: str = ""
    target: str = ""
    frames: tuple[float, ...] = ()  # their times, for a family whose frames we choose otherwise than its processor


@dataclass
class Prepared:
    inputs: dict[str, Any]  # for generate()
    stages: Stages = field(default_factory=dict)  # those before the network, "prompt" among them


class Reference(ABC):
    model: Any
    tokenizer: Any
    takes: tuple[str, ...]  # of text, sound, still and video
    kind: str

    @abstractmethod
    def prepare(self, question: Question) -> Prepared: ...

    def text_model(self) -> Any:
        """The layers that are given the towers' rows, if there are any."""
        return None

    def in_own_layout(self, pictures: NDArray[Any], video: bool) -> NDArray[Any]:
        """headrace's pictures, as flat as the "pixels" stage and in its order."""
        raise NotImplementedError

    def ends(self) -> list[int]:
        ends = self.model.generation_config.eos_token_id
        return ends if isinstance(ends, list) else [ends]

    def generate(self, inputs: dict[str, Any], **options: Any) -> Any:
        options = {"do_sample": False, "num_beams": 1, "use_cache": True, "pad_token_id": self.ends()[0]} | options
        dtype = self.model.dtype
        inputs = {k: v.to(dtype) if torch.is_tensor(v) and v.is_floating_point() else v for k, v in inputs.items()}
        # Whisper's own generate() would choose the prompt and add passes.
        return transformers.GenerationMixin.generate(self.model, **inputs, return_dict_in_generate=True, **options)

    def stages(self, question: Question, tokens: int) -> Stages:
        """There is a row of "embedded" for each position of the prompt, and of "logprobs" for each step."""
        prepared = self.prepare(question)
        calls: list[dict[str, Any]] = []
        watched = self.text_model() or torch.nn.Identity()
        with watched.register_forward_pre_hook(lambda _, __, named: calls.append(named), with_kwargs=True):
            output = self.generate(prepared.inputs, max_new_tokens=tokens, output_logits=True)
        written = output.sequences[0, -len(output.logits) :].tolist()
        found = prepared.stages | {
            "tokens": torch.tensor(list(itertools.takewhile(lambda token: token not in self.ends(), written))).numpy(),
            "logprobs": torch.cat(output.logits).float().log_softmax(-1).numpy(),
        }
        if calls and calls[0].get("inputs_embeds") is not None:
            found["embedded"] = calls[0]["inputs_embeds"][0].float().numpy()
            if deep := calls[0].get("deepstack_visual_embeds"):
                found["deep"] = torch.cat(list(deep), dim=-1).float().numpy()
        return found
