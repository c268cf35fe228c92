#pragma once

#include <string_view>
#include <vector>

#include "headrace/models/decoder/chat_model.h"

namespace headrace::decoder {

// By name, beside those of the checkpoint's own settings.
struct SpeechMarks {
  std::vector<std::string_view> ends;
  std::vector<std::string_view> banned;
};

// A decoder that only transcribes. Its network has Hearing and a Dictation.
std::unique_ptr<Model> load_speech_model(const Checkpoint& checkpoint, const Device& device, const SpeechMarks& marks,
                                         NetworkReader read);

std::unique_ptr<Model> load_qwen_asr(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);
std::unique_ptr<Model> load_audio8(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);

}  // namespace headrace::decoder
