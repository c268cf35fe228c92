#include "headrace/models/translation/translator.h"

#include <algorithm>
#include <tuple>

#include "headrace/base/error.h"
#include "headrace/models/translation/dialect.h"
#include "headrace/models/translation/generation.h"
#include "headrace/models/translation/network.h"

namespace headrace::translation {
namespace {

// Models that were trained on sentences drop parts of a longer text, long before they run out of positions.
constexpr int kMostSentenceTokens = 160;
constexpr int kMostTranslationTokens = 512;

using LayerReader = Layers (*)(const Config&, const Precisions&, Weights&);

class Translator final : public Model {
 public:
  Translator(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions, LayerReader read)
      : dialect_(load_dialect(checkpoint)),
        abilities_(dialect_->abilities()),
        network_(load_network(checkpoint, device, precisions, read)),
        generation_(checkpoint, network_.vocabulary()) {}

  [[nodiscard]] const Network& network() const override { return network_; }
  [[nodiscard]] size_t weight_bytes() const override { return weights_.bytes; }
  [[nodiscard]] Abilities abilities() const override { return abilities_; }
  [[nodiscard]] std::string spelling(int token) const override {
    return dialect_->is_unknown(token) ? "" : dialect_->decode({&token, 1});
  }

  void check(const RequestOptions& options) const override {
    std::ignore = dialect_->encode("", options.translation);  // refuses languages that the model lacks
    const int room = network_.needs().most_positions;
    if (options.search.max_new_tokens.value_or(1) > room) {
      throw UsageError("--max-new-tokens can be at most {} with this model.", room);
    }
  }

  Future<Reply> answer(Request request, Session& session) const override {
    SourceTokens source = dialect_->encode(request.text, request.options.translation);
    const int length = static_cast<int>(source.encoder.size());
    if (const int most = network_.needs().most_input_tokens; length > most) {
      throw TextTooLong("the text has {} tokens, and this model takes {}", length, most);
    }
    session.input.tokens = std::move(source.encoder);

    const TextRules rules(generation_, std::move(source.forced));
    const int limit = most_tokens(request.options, source.text_tokens, rules.forced_tokens());
    const Outcome outcome = co_await session.run(rules.pass(request.options.search, limit));
    const auto is_unknown = [&](int token) { return dialect_->is_unknown(token); };
    co_return Reply{.text = dialect_->decode(outcome.tokens),
                    .prompt_tokens = length,
                    .completion_tokens = static_cast<int>(outcome.tokens.size()),
                    .avg_logprob = outcome.logprob / static_cast<double>(outcome.tokens.size() + 1),
                    .truncated = outcome.ending == Ending::truncated,
                    .looping = outcome.ending == Ending::looping,
                    .unknown_tokens = source.unknown || std::ranges::any_of(outcome.tokens, is_unknown)};
  }

 private:
  TextNetwork load_network(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions,
                           LayerReader read) {
    Layers layers;
    weights_ = load_weights(checkpoint, device,
                            [&](Weights& weights) { layers = read(checkpoint.config, precisions, weights); });
    const int room = layers.positions;
    if (!abilities_.by_sentence) return {std::move(layers), room, room};
    return {std::move(layers), std::min(room, kMostSentenceTokens), std::min(room, kMostTranslationTokens)};
  }

  [[nodiscard]] int most_tokens(const RequestOptions& options, int source_tokens, int forced_tokens) const {
    const int room = network_.needs().most_positions;
    // To a summariser its length limit is a part of its style. To a translator it could only cut a sentence short.
    const int usual = abilities_.by_sentence ? room : std::min(room, generation_.most_tokens.value_or(room));
    const int most = options.search.max_new_tokens.value_or(usual);
    const TranslationOptions& translation = options.translation;
    if (!translation.length_extra) return most;
    const int64_t cap = std::max<int64_t>(int64_t{source_tokens} + *translation.length_extra, translation.length_min);
    return static_cast<int>(std::min<int64_t>(most, cap + forced_tokens + (generation_.forced_end ? 1 : 0)));
  }

  std::unique_ptr<Dialect> dialect_;
  Abilities abilities_;
  LoadedWeights weights_;
  TextNetwork network_;
  Generation generation_;
};

}  // namespace

std::unique_ptr<Model> load_t5(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  return std::make_unique<Translator>(checkpoint, device, precisions, t5_layers);
}

std::unique_ptr<Model> load_bart(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  return std::make_unique<Translator>(checkpoint, device, precisions, bart_layers);
}

}  // namespace headrace::translation
