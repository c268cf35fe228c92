#include <fmt/ranges.h>

#include <array>

#include "headrace/base/error.h"
#include "headrace/models/decoder/chat_model.h"
#include "headrace/models/decoder/gemma.h"
#include "headrace/models/decoder/qwen.h"
#include "headrace/models/decoder/speech_model.h"
#include "headrace/models/model.h"
#include "headrace/models/translation/translator.h"
#include "headrace/models/whisper/whisper.h"

namespace headrace {
namespace {

constexpr bool kProven = true;

constexpr std::array kFamilies = {
    Family{"whisper", whisper::load, kProven},
    Family{"qwen3_asr", decoder::load_qwen_asr},
    Family{"arkasr", decoder::load_audio8},
    Family{"t5", translation::load_t5, kProven},
    Family{"bart", translation::load_bart, kProven},
    Family{"marian", translation::load_bart},
    Family{"m2m_100", translation::load_bart},
    Family{"llama", decoder::load_llama, kProven},
    Family{"qwen2", decoder::load_llama},
    Family{"qwen3", decoder::load_llama},
    Family{"smolvlm", decoder::load_smolvlm, kProven},
    Family{"qwen3_vl", decoder::load_qwen3_vl},
    Family{"qwen3_5", decoder::load_qwen3_5},
    Family{"qwen3_5_text", decoder::load_qwen3_5},
    Family{"gemma4", decoder::load_gemma4},
    Family{"gemma4_text", decoder::load_gemma4},
};

}  // namespace

const Family& family_of(const Config& config) {
  const std::optional<std::string> type = config.find<std::string>("model_type");
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (type == family.model_type) return family;
    known.push_back(family.model_type);
  }
  if (!type) {
    throw UsageError(
        "{} has no model_type. Use the model in Transformers' format, not one converted for another engine.",
        config.path().string());
  }
  throw UsageError(
      "this model's family is \"{}\", which is not supported. Supported families: {}. If it is one of "
      "these under another name, give --family.",
      *type, fmt::join(known, ", "));
}

}  // namespace headrace
