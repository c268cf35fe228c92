"""What Transformers' processor makes of a clip. As a program, it prints that for a peer that has no such processor."""

import json
from typing import Any

from transformers import AutoProcessor
from transformers.video_utils import load_video

from common.peer_process import Job, read_job


def load_processor(job: Job) -> Any:
    processor = AutoProcessor.from_pretrained(job["model"])
    processor.video_processor.num_frames = job["max_frames"]
    return processor


def prepare(processor: Any, clip: str, question: str) -> tuple[Any, list[int]]:
    """The model's inputs, and the numbers of the frames in them."""
    chat = [{"role": "user", "content": [{"type": "video"}, {"type": "text", "text": question}]}]
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
    frames, metadata = load_video(clip, backend="pyav", sample_indices_fn=processor.video_processor.sample_frames)
    inputs = processor(
        text=[prompt], videos=[[frames]], video_metadata=[[metadata]], do_sample_frames=False, return_tensors="pt"
    )
    return inputs, [int(number) for number in metadata.frames_indices]


def main() -> None:
    job, rows = read_job()
    processor = load_processor(job)
    for row in rows:
        inputs, row["frames"] = prepare(processor, row["video"], job["prompt"])
        row["prompt"], row["frame_size"] = inputs["input_ids"][0].tolist(), inputs["pixel_values"].shape[-1]
        row["image_token"], row["frame_tokens"] = processor.image_token_id, processor.image_seq_len
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
