// The keys of a chat body.

#include <limits>

#include "headrace/tasks/json_keys.h"
#include "headrace/tasks/openai_chat.h"

namespace headrace {
namespace {

using Element = JsonKeys::Element;

constexpr int kMost = std::numeric_limits<int>::max();
constexpr size_t kMostStops = 16;
constexpr size_t kLongestStop = 1024;
constexpr double kMostFps = 1000;
constexpr int kMostFrames = 100'000;

// Whether stills are tiled is one choice for a request, so it is off only if each of them asks for that.
struct Details {
  bool low = false;
  bool high = false;
  bool usual = false;
};

// The format is told from the bytes.
std::string url_of_audio(JsonKeys audio) {
  const std::string_view data = audio.required(audio.text("data"), "data");
  audio.refuse_rest({"format"});
  return "data:audio/*;base64," + std::string(data);
}

std::string url_of(JsonKeys& part, std::string_view type, Details& details) {
  const bool bare = part.required(part.find(type), type).is_string();
  if (type == "input_audio") return url_of_audio(part.object(type));
  JsonKeys source = bare ? JsonKeys(std::nullopt, "") : part.object(type);
  const std::string_view url = source.required(bare ? part.text(type) : source.text("url"), "url");
  const std::string_view detail = source.one_of("detail", {"auto", "low", "high"}).value_or("auto");
  source.refuse_rest();
  if (type == "image_url") (detail == "low" ? details.low : detail == "high" ? details.high : details.usual) = true;
  return std::string(url);
}

MessagePart read_part(JsonKeys part, ChatCall& call, Details& details) {
  const std::string_view type =
      part.required(part.one_of("type", {"text", "image_url", "video_url", "audio_url", "input_audio"}), "type");
  if (type == "text") return std::string(part.required(part.text("text"), "text"));
  if (std::ssize(call.media) == kMostMediaParts) {
    throw RowError("messages has more than {} images, videos and recordings.", kMostMediaParts);
  }
  const std::vector<Message>& messages = call.request.messages;
  call.media.push_back({.message = messages.size() - 1,
                        .part = messages.back().parts.size(),
                        .video = type == "video_url",
                        .sound = type == "audio_url" || type == "input_audio",
                        .url = url_of(part, type, details)});
  return std::string();
}

// Other keys are let through, since clients send our own answers back whole.
void read_message(JsonKeys keys, ChatCall& call, Details& details) {
  const auto role = keys.required(keys.one_of("role", {"system", "developer", "user", "assistant"}), "role");
  for (const char* key : {"tool_calls", "function_call", "audio"}) keys.refuse_unless(key, {"[]"});
  Message& message = call.request.messages.emplace_back();
  message.role = role == "user" ? Role::user : role == "assistant" ? Role::assistant : Role::system;

  const std::optional<Element> content = keys.find("content");
  simdjson::dom::array parts;
  if (!content && message.role == Role::assistant) {
    message.parts.emplace_back(std::string());
  } else if (keys.required(content, "content").is_string()) {
    message.parts.emplace_back(std::string(*keys.text("content")));
  } else if (content->get(parts) == simdjson::SUCCESS && parts.size() > 0) {
    for (const Element part : parts) {
      const std::string path = fmt::format("{}[{}]", keys.path("content"), message.parts.size());
      message.parts.push_back(read_part({part, path}, call, details));
    }
  } else {
    throw RowError("{} must be a string, or a list of one or more parts.", keys.path("content"));
  }
}

void read_messages(JsonKeys& body, ChatCall& call) {
  simdjson::dom::array messages;
  if (body.required(body.find("messages"), "messages").get(messages) != simdjson::SUCCESS || messages.size() == 0) {
    throw RowError("messages must be a list of one or more messages.");
  }
  Details details;
  for (const Element message : messages) {
    read_message({message, fmt::format("messages[{}]", call.request.messages.size())}, call, details);
  }
  bool& tiles = call.request.options.chat.tiles;
  tiles = details.high || (tiles && (details.usual || !details.low));
}

std::vector<std::string> stops_of(Element value) {
  std::vector<std::string> stops;
  const auto add = [&](Element item) {
    std::string_view stop;
    if (item.get(stop) != simdjson::SUCCESS || stop.empty() || stop.size() > kLongestStop ||
        stops.size() == kMostStops) {
      throw RowError("stop must be a string of 1 to {} bytes, or a list of up to {}.", kLongestStop, kMostStops);
    }
    stops.emplace_back(stop);
  };
  if (simdjson::dom::array list; value.get(list) == simdjson::SUCCESS) {
    for (const Element item : list) add(item);
  } else {
    add(value);
  }
  return stops;
}

uint64_t seed_of(Element value) {
  if (uint64_t seed = 0; value.get(seed) == simdjson::SUCCESS) return seed;
  if (int64_t seed = 0; value.get(seed) == simdjson::SUCCESS) return seed;
  throw RowError("seed must be a whole number.");
}

template <class Target, class Value>
void set_if(Target& target, const std::optional<Value>& value) {
  if (value) target = *value;
}

void read_sampling(JsonKeys& body, ChatCall& call) {
  SearchOptions& search = call.request.options.search;
  ChatOptions& chat = call.request.options.chat;
  set_if(call.choices, body.number("n", 1, kMostChoices));
  set_if(chat.top_p, body.number("top_p", 0.0, 1.0));
  set_if(chat.top_k, body.number("top_k", -1, kMost));
  chat.top_k = std::max(chat.top_k, 0);
  // Without a temperature, these would be lost on a greedy search. So they get OpenAI's.
  if (search.temperature == 0 && (call.choices > 1 || chat.top_p < 1 || chat.top_k > 0)) search.temperature = 1;
  set_if(search.temperature, body.number("temperature", 0.0, 2.0));
  if (chat.top_p == 0) {
    chat.top_p = 1;
    chat.top_k = 1;
  }
  if (const std::optional<Element> seed = body.find("seed")) search.seed = seed_of(*seed);
  set_if(chat.frequency_penalty, body.number("frequency_penalty", -2.0, 2.0));
  set_if(chat.presence_penalty, body.number("presence_penalty", -2.0, 2.0));
  set_if(chat.repetition_penalty, body.number("repetition_penalty", 0.01, 100.0));
}

void read_answer_shape(JsonKeys& body, ChatCall& call) {
  ChatOptions& chat = call.request.options.chat;
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    set_if(call.request.options.search.max_new_tokens, body.number(key, 1, kMost));
  }
  if (const std::optional<Element> stop = body.find("stop")) chat.stop = stops_of(*stop);
  set_if(chat.ignore_end, body.boolean("ignore_eos"));
  set_if(chat.reuse, body.boolean("cache_prompt"));

  const int likeliest = body.number("top_logprobs", 0, kMostTopLogprobs).value_or(0);
  if (body.boolean("logprobs").value_or(false)) chat.logprobs = likeliest;
  if (likeliest > 0 && !chat.logprobs) throw RowError("top_logprobs needs logprobs to be true.");

  if (body.one_of("reasoning_effort", {"none"})) chat.think = false;
  JsonKeys format = body.object("chat_template_kwargs");
  set_if(chat.think, format.boolean("enable_thinking"));
  format.refuse_rest();

  set_if(call.stream, body.boolean("stream"));
  JsonKeys stream = body.object("stream_options");
  set_if(call.stream_usage, stream.boolean("include_usage"));
  stream.refuse_rest({"include_obfuscation", "continuous_usage_stats"});
}

void read_frames(JsonKeys& body, ChatCall& call) {
  JsonKeys reading = body.object("media_io_kwargs");
  JsonKeys video = reading.object("video");
  JsonKeys processor = body.object("mm_processor_kwargs");
  bool counted = false;
  for (JsonKeys* keys : {&video, &processor}) {
    set_if(call.fps, keys->number("fps", 0.001, kMostFps));
    set_if(call.max_frames, keys->number("max_frames", 1, kMostFrames));
    const std::optional<int> count = keys->number("num_frames", 1, kMostFrames);
    set_if(call.max_frames, count);
    counted = counted || count;
  }
  // As in vLLM, num_frames alone is that many frames, however short the video.
  if (counted && !call.fps) call.fps = kMostFps;
  set_if(call.request.options.chat.tiles, processor.boolean("do_image_splitting"));
  call.sound_tracks = processor.boolean("use_audio_in_video");
  processor.refuse_unless("do_sample_frames", {"true"});
  for (const JsonKeys* keys : {&reading, &video, &processor}) keys->refuse_rest();
}

void refuse_the_rest(JsonKeys& body) {
  for (const char* key : {"tools", "functions", "stop_token_ids"}) body.refuse_unless(key, {"[]"});
  for (const char* key : {"tool_choice", "function_call"}) body.refuse_unless(key, {R"("none")", R"("auto")"});
  for (const char* key : {"min_p", "min_tokens"}) body.refuse_unless(key, {"0", "0.0"});
  body.refuse_unless("response_format", {R"({"type":"text"})"});
  body.refuse_unless("logit_bias", {"{}"});
  body.refuse_unless("modalities", {R"(["text"])"});
  // None of these bears on the answer.
  body.refuse_rest({"user", "metadata", "store", "service_tier", "parallel_tool_calls", "prediction", "request_id",
                    "safety_identifier", "prompt_cache_key", "prompt_cache_retention"});
}

}  // namespace

ChatCall read_chat_body(std::string_view json, const RequestOptions& defaults) {
  simdjson::dom::parser parser;
  Element root;
  if (const auto error = parser.parse(json.data(), json.size()).get(root); error != simdjson::SUCCESS) {
    throw RowError("the body is not valid JSON in UTF-8 ({}).", simdjson::error_message(error));
  }
  JsonKeys body(root, "");
  ChatCall call{.request = {.options = defaults}};
  call.request.options.kind = RequestKind::chat;
  if (const auto model = body.text("model"); model && !model->empty()) call.model = *model;
  read_messages(body, call);
  read_sampling(body, call);
  read_answer_shape(body, call);
  read_frames(body, call);
  refuse_the_rest(body);
  return call;
}

}  // namespace headrace
