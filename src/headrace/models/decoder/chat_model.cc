#include "headrace/models/decoder/chat_model.h"

#include <algorithm>

#include "headrace/base/ascii.h"
#include "headrace/models/decoder/answer_tree.h"
#include "headrace/models/decoder/conversation.h"
#include "headrace/models/decoder/llama.h"
#include "headrace/models/decoder/reply_writer.h"
#include "headrace/models/decoder/transcriber.h"
#include "headrace/models/repetition.h"

namespace headrace::decoder {
namespace {

// In all the questions and answers of one request.
constexpr int kMostScoredTokens = 1 << 17;

std::vector<int> end_of_turn(const Conversation& conversation) {
  const ChatFormat* format = conversation.format();
  if (format == nullptr) return {};
  const std::optional<int> end = conversation.tokenizer().special(format->end_mark());
  return end ? std::vector{*end} : std::vector<int>();
}

class ChatRules final : public Rules {
 public:
  ChatRules(const Generation& generation, const ChatOptions& options) : generation_(generation), options_(options) {}

  [[nodiscard]] Ranges allowed(std::span<const int> /*generated*/) const override {
    return {{LogitQuery{.end = generation_.vocabulary,
                        .banned = generation_.banned,
                        .sum_banned = true,
                        .top_k = options_.top_k,
                        .top_p = options_.top_p}},
            1};
  }
  [[nodiscard]] LogitSummary combine(std::span<const LogitSummary> ranges, int /*candidates*/) const override {
    return ranges[0];
  }
  [[nodiscard]] bool is_end(int token) const override {
    return !options_.ignore_end && std::ranges::count(generation_.ends, token) > 0;
  }
  [[nodiscard]] bool is_looping(std::span<const int> generated) const override {
    return options_.stop_loops && !options_.ignore_end && ends_in_loop(generated);
  }

 private:
  const Generation& generation_;
  const ChatOptions& options_;
};

class ChatModel final : public Model {
 public:
  ChatModel(const Checkpoint& checkpoint, const Device& device, NetworkReader read)
      : network_(load_network(checkpoint, device, read)),
        conversation_(checkpoint, network_->senses(), network_->vocabulary()),
        generation_(checkpoint, end_of_turn(conversation_), network_->vocabulary()) {
    if (network_->senses().dictation) transcriber_.emplace(*network_, conversation_.tokenizer(), generation_);
  }

  [[nodiscard]] const Network& network() const override { return *network_; }
  [[nodiscard]] size_t weight_bytes() const override { return weights_.bytes; }
  [[nodiscard]] std::string spelling(int token) const override {
    const Tokenizer& tokenizer = conversation_.tokenizer();
    return std::string(tokenizer.special_name(token).empty() ? tokenizer.bytes(token) : "");
  }

  [[nodiscard]] Abilities abilities() const override {
    const Senses& senses = network_->senses();
    Abilities able = {.kind = RequestKind::chat,
                      .context_tokens = context(),
                      .has_chat_format = conversation_.format() != nullptr,
                      .transcribes = transcriber_.has_value(),
                      .hears = senses.hearing != nullptr};
    if (senses.vision) able.frames.emplace(senses.vision->usual_frames()).sound = able.hears;
    return able;
  }

  void check(const RequestOptions& options) const override {
    if (transcriber_ && options.kind == RequestKind::speech) transcriber_->check(options);
    const ChatOptions& chat = options.chat;
    if (std::ranges::any_of(chat.stop, &std::string::empty)) throw UsageError("--stop cannot be empty.");
    const Vision* vision = network_->senses().vision.get();
    if (chat.max_pixels > 0 && vision != nullptr && !vision->heeds_max_pixels()) {
      throw UsageError("--max-pixels is for Qwen's models. This one gives every picture a size of its own choosing.");
    }
    if (chat.logprobs.value_or(0) > kMostTopLogprobs) {
      throw UsageError("at most {} log-probabilities can be given for a token.", kMostTopLogprobs);
    }
    if (options.search.beam > 1 && (chat.logprobs || chat.frequency_penalty != 0 || chat.presence_penalty != 0)) {
      throw UsageError("--beam gives no log-probabilities, and takes no frequency or presence penalty.");
    }
  }

  Future<Reply> answer(Request request, Session& session) const override {
    if (transcriber_ && request.options.kind == RequestKind::speech) {
      co_return co_await transcriber_->answer(request, session);
    }
    Conversation::Start start = conversation_.start(request);
    request.messages.clear();  // the prompt has small copies of their pictures
    if (request.branches.empty()) co_return co_await generate(request, start, session);
    co_return co_await score(request, start, session);
  }

 private:
  std::unique_ptr<DecoderNetwork> load_network(const Checkpoint& checkpoint, const Device& device, NetworkReader read) {
    std::unique_ptr<DecoderNetwork> network;
    weights_ = load_weights(checkpoint, device, [&](Weights& weights) { network = read(weights); });
    return network;
  }

  [[nodiscard]] int context() const { return network_->needs().most_positions; }

  void require_room(size_t prompt, size_t answer, std::string_view remedy) const {
    if (prompt + answer <= size_t(context())) return;
    throw TextTooLong(
        "the prompt has {} tokens, which is {} too many for an answer to fit in the model's context of {}. {}", prompt,
        prompt + answer - context(), context(), remedy);
  }

  [[nodiscard]] ChosenToken chosen(int token, double logprob, const LogitSummary& likeliest) const {
    const auto spelling = [&](int id) {
      const std::string_view bytes = conversation_.tokenizer().bytes(id);
      return std::string(bytes.empty() ? conversation_.tokenizer().special_name(id) : bytes);
    };
    ChosenToken result = {.token = {spelling(token), logprob}};
    for (const Candidate& other : likeliest.candidates()) {
      result.likeliest.push_back({spelling(other.token), other.logit - likeliest.log_sum});
    }
    return result;
  }

  Future<Reply> generate(const Request& request, Conversation::Start& start, Session& session) const {
    const SearchOptions& search = request.options.search;
    const ChatOptions& chat = request.options.chat;
    const int length = static_cast<int>(start.prompt.tokens.size());
    require_room(length, 1, start.remedy);

    const ChatRules rules(generation_, chat);
    ReplyWriter writer(start.gap, chat.stop, request.stream);
    int previous = -1;
    bool stray = start.stray_tags;
    const auto add = [&](int token) {
      const std::string_view text = conversation_.in_reply(token, std::exchange(previous, token));
      stray = stray && (text == "<think>" || text == "</think>" || trim(text).empty());
      return writer.add(stray ? "" : text);
    };
    writer.start_with(start.reopening);
    Pass pass = {.prompt = std::move(start.prompt.tokens),
                 .media = start.prompt.media,
                 .reuse = chat.reuse,
                 .rules = &rules,
                 .max_new_tokens = std::min(search.max_new_tokens.value_or(context()), context() - length),
                 .beam = search.beam,
                 .temperature = search.temperature,
                 .seed = search.seed,
                 .settings = generation_.settings,
                 .penalties = {chat.repetition_penalty.value_or(generation_.repetition_penalty), chat.frequency_penalty,
                               chat.presence_penalty},
                 .likeliest = chat.logprobs.value_or(0)};
    if (search.beam == 1) {
      pass.watch = [&](int token, double logprob, const LogitSummary& likeliest) {
        if (chat.logprobs) writer.note(chosen(token, logprob, likeliest));
        return add(token);
      };
    }
    const Outcome outcome = co_await session.run(std::move(pass));
    if (search.beam > 1) {
      for (const int token : outcome.tokens) add(token);
    }

    co_return Reply{.text = writer.finish(),
                    .prompt_tokens = length,
                    .completion_tokens = static_cast<int>(outcome.tokens.size()),
                    .avg_logprob = outcome.logprob / static_cast<double>(outcome.tokens.size() + 1),
                    .truncated = outcome.ending == Ending::truncated && !writer.stopped(),
                    .looping = outcome.ending == Ending::looping && !writer.stopped(),
                    .unknown_tokens = start.prompt.unknown,
                    .reused_tokens = outcome.reused_tokens,
                    .logprobs = writer.tokens()};
  }

  Future<Reply> score(const Request& request, Conversation::Start& start, Session& session) const {
    const int length = static_cast<int>(start.prompt.tokens.size());
    Reply reply = {.prompt_tokens = length, .unknown_tokens = start.prompt.unknown};
    AnswerTree tree;
    std::vector<std::pair<AnswerTree::Place, AnswerTree::Place>> spans;  // of every branch's answers in turn
    for (size_t total = 0; const ScoredBranch& branch : request.branches) {
      const Conversation::BranchTokens tokens = conversation_.branch(start, branch);
      BranchScores& scores = reply.scores.emplace_back();
      scores.input_tokens = length + static_cast<int>(tokens.shared.size());
      reply.prompt_tokens += static_cast<int>(tokens.shared.size());
      total += tokens.shared.size();
      const AnswerTree::Place fork = tree.extend(AnswerTree::kRoot, tokens.shared, false);
      for (const std::vector<int>& answer : tokens.answers) {
        require_room(scores.input_tokens, answer.size(), start.remedy);
        total += answer.size();
        if (total > kMostScoredTokens) {
          throw TextTooLong("the questions and their answers have over {} tokens. Ask fewer at a time",
                            kMostScoredTokens);
        }
        scores.tokens.push_back(static_cast<int>(answer.size()));
        spans.emplace_back(fork, tree.extend(fork, answer, true));
      }
      if (request.options.chat.serial_branches) tree.next_turn();
    }

    Pass pass = {
        .prompt = std::move(start.prompt.tokens), .media = start.prompt.media, .reuse = request.options.chat.reuse};
    tree.ask(pass, generation_.vocabulary);
    const Outcome outcome = co_await session.run(std::move(pass));
    tree.read(outcome.probes);

    auto span = spans.begin();
    for (BranchScores& scores : reply.scores) {
      for (; scores.logprobs.size() < scores.tokens.size(); ++span) {
        scores.logprobs.push_back(tree.logprob(span->first, span->second));
      }
    }
    reply.reused_tokens = outcome.reused_tokens;
    co_return reply;
  }

  LoadedWeights weights_;
  std::unique_ptr<DecoderNetwork> network_;
  Conversation conversation_;
  Generation generation_;
  std::optional<Transcriber> transcriber_;
};

bool is_tied(const Config& config) { return config.find<bool>("tie_word_embeddings").value_or(false); }

}  // namespace

std::unique_ptr<Model> load_chat_model(const Checkpoint& checkpoint, const Device& device, NetworkReader read) {
  return std::make_unique<ChatModel>(checkpoint, device, read);
}

std::unique_ptr<Model> load_llama(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  const Config& config = checkpoint.config;
  return load_chat_model(checkpoint, device, [&](Weights& weights) {
    return read_llama(config, {.kind = llama_kind(config), .tied = is_tied(config)}, precisions.decoder, {}, weights);
  });
}

std::unique_ptr<Model> load_smolvlm(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  const Config text = checkpoint.config.section("text_config");
  const LlamaPlace place = {
      .kind = llama_kind(text), .prefix = "model.text_model.", .tied = is_tied(checkpoint.config)};
  return load_chat_model(checkpoint, device, [&](Weights& weights) {
    Senses senses = {.vision = read_smolvlm(checkpoint, text.size("hidden_size", 16384), precisions.encoder, weights)};
    return read_llama(text, place, precisions.decoder, std::move(senses), weights);
  });
}

}  // namespace headrace::decoder
