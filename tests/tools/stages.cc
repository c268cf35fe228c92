// stages MODEL_FOLDER OUT_FOLDER [KEY=VALUE...]: answers one request, and writes what each stage made of it as .npy
// files of float32. bench/verify.py compares them with a model's reference code.
//
//   kind      speech, translation or chat (the model's own)     tokens     the most to generate (16)
//   picture   an image or a video; there may be several         precision  of the whole model (fp32)
//   sound     a recording                                       text       to translate, or the end of the message
//   language, hotwords, from, to, fps, max_frames and max_pixels are as the flags of those names
//
//   times             of a video's frames               source        the tokens that a translator's encoder reads
//   sound-N           [frame][bin]                      prompt        the decoder's tokens
//   pictures-N        [picture][row][column][colour]    tokens        that were generated
//   tower-N           the rows that go into the prompt  top-tokens    [step][rank], before any rule or penalty
//   places            the position of each tower-N      top-logprobs  [step][rank]

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "headrace/base/system.h"
#include "headrace/engine/lane.h"
#include "headrace/kernels/cpu/cpu_device.h"
#include "headrace/media/audio_reader.h"
#include "headrace/models/decoder/network.h"
#include "headrace/tasks/visual_opener.h"

namespace headrace {
namespace {

constexpr int kRanks = 8;

class Arguments {
 public:
  explicit Arguments(std::span<char*> words) {
    for (const std::string_view word : words) {
      const size_t sign = word.find('=');
      if (sign == std::string_view::npos) throw UsageError("{} is not KEY=VALUE.", word);
      values_.emplace(word.substr(0, sign), word.substr(sign + 1));
    }
  }

  std::vector<std::string> take_all(const std::string& key) {
    std::vector<std::string> found;
    for (auto [at, end] = values_.equal_range(key); at != end; ++at) found.push_back(at->second);
    values_.erase(key);
    return found;
  }

  std::string take(const std::string& key, std::string_view usual = "") {
    const std::vector<std::string> found = take_all(key);
    return found.empty() ? std::string(usual) : found.back();
  }

  template <class Choice>
  Choice take_choice(const std::string& key, Choice usual, int choices) {
    const std::string name = take(key, name_of(usual));
    for (int i = 0; i < choices; ++i) {
      if (name_of(static_cast<Choice>(i)) == name) return static_cast<Choice>(i);
    }
    throw UsageError("{} cannot be {}.", key, name);
  }

  void require_all_taken() const {
    if (!values_.empty()) throw UsageError("{} is of no use with this model.", values_.begin()->first);
  }

 private:
  std::multimap<std::string, std::string> values_;
};

template <class T>
void save(const fs::path& path, const std::vector<T>& values, const std::vector<size_t>& row_shape = {}) {
  size_t rows = values.size();
  for (const size_t extent : row_shape) rows /= extent;
  const std::string header = fmt::format(
      "{:117}\n",
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", rows, fmt::join(row_shape, ", ")));
  const std::vector<float> floats(values.begin(), values.end());
  File file(fs::path(path) += ".npy", File::Mode::replace);
  file.write(fmt::format("\x93NUMPY\x01{0}{1}{0}{2}", '\0', static_cast<char>(header.size()), header));
  file.write(std::as_bytes(std::span(floats)));
}

// Also asks for the likeliest tokens at each step's last row that is asked about.
class Recorder final : public Network {
 public:
  explicit Recorder(const Network& network) : network_(network) {}

  [[nodiscard]] Needs needs() const override { return network_.needs(); }
  [[nodiscard]] const Linear& output() const override { return network_.output(); }
  void encode(Step& step, std::span<const Encoding> inputs) const override { network_.encode(step, inputs); }

  void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const override {
    std::vector<LogitQuery> queries(batch.queries.begin(), batch.queries.end());
    if (!queries.empty()) queries.push_back({.row = queries.back().row, .end = output().outputs, .candidates = kRanks});
    std::vector<LogitSummary> answers(queries.size());
    Batch wider = batch;
    wider.queries = queries;
    network_.decode(step, wider, answers);
    if (queries.empty()) return;
    std::copy_n(answers.begin(), batch.queries.size(), summaries.begin());
    for (const Candidate& candidate : answers.back().candidates()) {
      tokens_.push_back(candidate.token);
      logprobs_.push_back(candidate.logit - answers.back().log_sum);
    }
  }

  void save_to(const fs::path& out) const {
    save(out / "top-tokens", tokens_, {kRanks});
    save(out / "top-logprobs", logprobs_, {kRanks});
  }

 private:
  const Network& network_;
  mutable std::vector<int> tokens_;
  mutable std::vector<float> logprobs_;
};

void save_media(const fs::path& out, std::span<const PlacedMedia> media, const Network& network, Step& step) {
  std::vector<int> places;
  for (const PlacedMedia& placed : media) {
    const auto path = [&](std::string_view name) { return out / fmt::format("{}-{}", name, places.size()); };
    const decoder::Senses& senses = dynamic_cast<const decoder::DecoderNetwork&>(network).senses();
    const TowerInput& input = placed.input;
    const auto scope = step.scope();
    Tensor rows;
    if (input.pictures.empty()) {
      save(path("sound"), input.sound.values, {size_t(input.sound.cols)});
      rows = senses.hearing->encode(step, input.sound);
    } else {
      std::vector<uint8_t> bytes;
      for (const Picture& picture : input.pictures) bytes.insert(bytes.end(), picture.rgb.begin(), picture.rgb.end());
      save(path("pictures"), bytes, {size_t(input.pictures[0].height), size_t(input.pictures[0].width), 3});
      rows = senses.vision->encode(step, input.pictures);
    }
    save(path("tower"), step.download(rows), {size_t(rows.cols)});
    places.push_back(placed.first_position);
  }
  save(out / "places", places);
}

// Runs the family's passes one by one. The files are those of the last.
void follow(const fs::path& out, const Model& model, const Device& device, Session& session) {
  ThreadPool pool(1, usable_cores() - 1);
  const Features& input = session.input;
  while (std::optional<Session::Pending> pending = session.take()) {
    if (!input.values.empty()) save(out / "sound-0", input.values, {size_t(input.cols)});
    if (!input.tokens.empty()) save(out / "source", input.tokens);
    save(out / "prompt", pending->pass.prompt);
    save_media(out, pending->pass.media, model.network(), *device.make_step(pool, 0));

    const Recorder recorder(model.network());
    Lane lane(recorder, device, device.make_step(pool, 0), 1);
    auto own = std::make_unique<Session>();
    own->input = input;
    Future<Outcome> future = own->run(std::move(pending->pass));
    lane.admit(std::move(own));
    while (!lane.empty()) lane.step();
    Outcome outcome = future.await_resume();
    save(out / "tokens", outcome.tokens);
    recorder.save_to(out);
    pending->outcome.set_value(std::move(outcome));
  }
}

Media media_at(const std::string& path) { return {.bytes = FileRange{.path = path}, .name = path}; }

std::vector<float> first_piece(const std::string& path) {
  std::vector<float> samples(size_t{kPieceSeconds} * kSampleRate);
  samples.resize(open_audio(media_at(path), kSampleRate)->read(samples));
  return samples;
}

// Returns the videos.
std::vector<std::shared_ptr<VideoReader>> write_chat(Arguments& arguments, const Abilities& able, Request& request) {
  if (!able.has_chat_format) return {};
  FrameChoice frames = able.frames.value_or(FrameChoice());
  frames.fps = std::stod(arguments.take("fps", fmt::to_string(frames.fps)));
  frames.max_frames = std::stoi(arguments.take("max_frames", fmt::to_string(frames.max_frames)));
  VisualOpener opener(frames, {});
  std::vector<MessagePart>& parts = request.messages.emplace_back().parts;
  for (const std::string& path : arguments.take_all("picture")) parts.push_back(opener.open(media_at(path)));
  for (const std::string& path : arguments.take_all("sound")) parts.push_back(opener.listen(media_at(path)));
  parts.emplace_back(request.text);
  return opener.videos();
}

void run(std::span<char*> words) {
  if (words.size() < 2) throw UsageError("usage: stages MODEL_FOLDER OUT_FOLDER [KEY=VALUE...]");
  Arguments arguments(words.subspan(2));
  const fs::path out = words[1];
  fs::create_directories(out);
  const Checkpoint checkpoint(words[0]);
  const std::unique_ptr<Device> device = make_cpu_device();
  const Precision precision = arguments.take_choice("precision", Precision::fp32, 4);
  const std::unique_ptr<Model> model = family_of(checkpoint.config).load(checkpoint, *device, {precision, precision});

  Request request = {
      .options = {.kind = arguments.take_choice("kind", model->abilities().kind, 3),
                  .search = {.max_new_tokens = std::stoi(arguments.take("tokens", "16"))},
                  .speech = {.language = arguments.take("language"),
                             .hotwords = arguments.take("hotwords"),
                             .fallback = false},
                  .translation = {.from = arguments.take("from"), .to = arguments.take("to")},
                  .chat = {.stop_loops = false, .max_pixels = std::stoi(arguments.take("max_pixels", "0"))}},
      .text = arguments.take("text")};
  const RequestKind kind = request.options.kind;
  if (!model->abilities().takes(kind)) throw UsageError("this model is not for {}.", name_of(kind));
  model->check(request.options);
  const std::vector<float> audio =
      kind == RequestKind::speech ? first_piece(arguments.take("sound")) : std::vector<float>();
  request.audio = audio;
  std::vector<std::shared_ptr<VideoReader>> videos;
  if (kind == RequestKind::chat) videos = write_chat(arguments, model->abilities(), request);
  arguments.require_all_taken();

  Session session;
  Future<Reply> reply = model->answer(request, session);
  if (!videos.empty()) save(out / "times", videos.back()->times());
  follow(out, *model, *device, session);
  fmt::println("{}", reply.await_resume().text);
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) {
  try {
    headrace::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::println(stderr, "error: {}", error.what());
    return 1;
  }
}
