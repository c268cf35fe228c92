"""The reference code of the families that see."""

from pathlib import Path
from typing import Any

import numpy as np
import transformers
from numpy.typing import NDArray
from transformers.image_utils import load_image
from transformers.video_utils import load_video

from families.media import signal_of
from families.reference import Prepared, Question, Reference, Stages


class Sighted(Reference):
    takes: tuple[str, ...] = ("text", "still", "video")
    kind = "chat"

    def __init__(self, folder: Path, dtype: Any) -> None:
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
        self.processor = transformers.AutoProcessor.from_pretrained(folder)
        self.tokenizer = self.processor.tokenizer

    def text_model(self) -> Any:
        return self.model.model.language_model

    def choose_frames(self, question: Question, metadata: Any) -> Any:
        return self.processor.video_processor.sample_frames(metadata)

    def video_limits(self, frames: int) -> dict[str, Any]:
        """For the processor, in place of its own."""
        return {}

    def pixels_of(self, inputs: Any) -> NDArray[Any]:
        return np.ravel(inputs.get("pixel_values_videos", inputs.get("pixel_values")).numpy())

    def normalised(self, pictures: NDArray[Any], video: bool) -> NDArray[Any]:
        settings = self.processor.video_processor if video else self.processor.image_processor
        scaled: NDArray[Any] = pictures * settings.rescale_factor
        return (scaled - settings.image_mean) / settings.image_std if settings.do_normalize else scaled

    def prepare(self, question: Question) -> Prepared:
        parts: list[str] = []
        media: dict[str, Any] = {}
        stages: Stages = {}
        if question.still:
            parts.append("image")
            media["images"] = [[load_image(str(question.still))]]
        if question.video:
            parts.append("video")
            frames, metadata = load_video(
                str(question.video),
                backend="pyav",
                sample_indices_fn=lambda metadata: self.choose_frames(question, metadata),
            )
            media |= {"videos": [[frames]], "video_metadata": [[metadata]], "do_sample_frames": False}
            media |= self.video_limits(len(frames))
            stages["times"] = np.array(metadata.frames_indices) / metadata.fps
        heard = question.sound or question.video
        if "sound" in self.takes and heard and len(signal := signal_of(heard)):
            parts.append("audio")
            media["audio"] = [signal]

        content = [*({"type": part} for part in parts), {"type": "text", "text": question.text}]
        chat = [{"role": "user", "content": content}]
        prompt = self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        inputs = self.processor(text=[prompt], add_special_tokens=False, return_tensors="pt", **media)
        if question.still or question.video:
            stages["pixels"] = self.pixels_of(inputs)
        if "audio" in media:
            stages["sound"] = inputs.input_features[0][inputs.input_features_mask[0].bool()].numpy()
        return Prepared(dict(inputs), stages | {"prompt": inputs.input_ids[0].numpy()})


class SmolVlm(Sighted):
    def text_model(self) -> Any:
        return self.model.model.text_model

    def in_own_layout(self, pictures: NDArray[Any], video: bool) -> NDArray[Any]:
        return self.normalised(pictures, video).transpose(0, 3, 1, 2).ravel()


class QwenVision(Sighted):
    """Marlin's processor lacks the limits that its card says it was trained within, and that headrace keeps."""

    def __init__(self, folder: Path, dtype: Any) -> None:
        super().__init__(folder, dtype)
        self.marlin = self.model.config.architectures == ["MarlinForConditionalGeneration"]
        if self.marlin:
            self.processor.video_processor.max_frames = 240

    def video_limits(self, frames: int) -> dict[str, Any]:
        if not self.marlin:
            return {}
        video = self.processor.video_processor
        most = 448 * 448 * (frames + -frames % video.temporal_patch_size)
        size = {"shortest_edge": min(video.size["shortest_edge"], most), "longest_edge": most}
        return {"videos_kwargs": {"size": size}}

    def in_own_layout(self, pictures: NDArray[Any], video: bool) -> NDArray[Any]:
        tower = self.model.config.vision_config
        merge, patch, depth = tower.spatial_merge_size, tower.patch_size, tower.temporal_patch_size
        pictures = self.normalised(pictures, video)[np.minimum(np.arange(depth), len(pictures) - 1)]
        blocks = pictures.reshape(depth, pictures.shape[1] // (merge * patch), merge, patch, -1, merge, patch, 3)
        return blocks.transpose(1, 4, 2, 5, 7, 0, 3, 6).ravel()


class Gemma(Sighted):
    def __init__(self, folder: Path, dtype: Any) -> None:
        super().__init__(folder, dtype)
        if self.model.config.audio_config:
            self.takes = (*self.takes, "sound")

    def choose_frames(self, question: Question, metadata: Any) -> Any:
        """Its processor takes 32 frames of any video."""
        return np.round(np.array(question.frames) * metadata.fps).astype(int)

    def pixels_of(self, inputs: Any) -> NDArray[Any]:
        positions = inputs.get("video_position_ids", inputs.get("image_position_ids")).numpy()
        filled = positions[..., 0].ravel() >= 0
        return np.asarray(super().pixels_of(inputs).reshape(len(filled), -1)[filled].ravel())

    def in_own_layout(self, pictures: NDArray[Any], video: bool) -> NDArray[Any]:
        patch = self.model.config.vision_config.patch_size
        blocks = self.normalised(pictures, video).reshape(-1, patch, pictures.shape[2] // patch, patch, 3)
        return blocks.transpose(0, 2, 1, 3, 4).ravel()
