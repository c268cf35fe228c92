#include "headrace/engine/cut_network.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace headrace {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

// Tokenizers number their tokens from the commonest on. Marks and single characters always stay, so that any word can
// still be spelled.
std::vector<int> choose_tokens(const Model& model, int vocabulary, const VocabularyCut& cut) {
  // A language in a script of its own has less use for Latin words.
  int latin_left = cut.in_script && !cut.in_script("é") ? cut.tokens / 4 : cut.tokens;
  int left = cut.tokens;
  std::vector<int> kept;
  for (int token = 0; token < vocabulary; ++token) {
    const std::string spelling = model.spelling(token);
    if (cut.in_script && !cut.in_script(spelling)) continue;
    const auto characters = std::ranges::count_if(spelling, [](char byte) { return (byte & 0xc0) != 0x80; });
    if (characters > 1 && (left <= 0 || (is_ascii(spelling) && --latin_left < 0))) continue;
    if (!spelling.empty()) --left;
    kept.push_back(token);
  }
  return kept;
}

class CutNetwork final : public Network {
 public:
  CutNetwork(const Network& whole, const Device& device, std::vector<int> kept)
      : whole_(whole), kept_(std::move(kept)), weights_(device.select(whole.output(), kept_)), output_(whole.output()) {
    for (int token = 0, place = 0; token <= output_.outputs; ++token) {
      places_.push_back(place);
      if (place < std::ssize(kept_) && kept_[place] == token) ++place;
    }
    output_.data = weights_.get();
    output_.outputs = static_cast<int>(kept_.size());
  }

  [[nodiscard]] Needs needs() const override { return whole_.needs(); }
  [[nodiscard]] const Linear& output() const override { return output_; }
  void encode(Step& step, std::span<const Encoding> inputs) const override { whole_.encode(step, inputs); }

  void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const override {
    std::vector<LogitQuery> queries(batch.queries.begin(), batch.queries.end());
    std::vector<std::vector<int>> banned(queries.size());
    std::vector<std::vector<Nudge>> nudges(queries.size());
    for (size_t i = 0; i < queries.size(); ++i) {
      LogitQuery& query = queries[i];
      for (const int token : query.banned) {
        if (is_kept(token)) banned[i].push_back(place_of(token));
      }
      for (const auto [token, penalty, bias] : query.nudges) {
        if (is_kept(token)) nudges[i].push_back({place_of(token), penalty, bias});
      }
      query.begin = place_of(query.begin);
      query.end = place_of(query.end);
      query.banned = banned[i];
      query.nudges = nudges[i];
    }

    Batch cut = batch;
    cut.queries = queries;
    cut.output = &output_;
    whole_.decode(step, cut, summaries);
    for (LogitSummary& summary : summaries) {
      for (Candidate& candidate : std::span(summary.best).first(summary.count))
        candidate.token = kept_[candidate.token];
    }
  }

 private:
  // Among the kept tokens: its own place, or else the next one's.
  [[nodiscard]] int place_of(int token) const { return places_[std::min<size_t>(token, places_.size() - 1)]; }
  [[nodiscard]] bool is_kept(int token) const { return place_of(token) != place_of(token + 1); }

  const Network& whole_;
  std::vector<int> kept_;
  std::vector<int> places_;
  Buffer weights_;
  Linear output_;
};

}  // namespace

std::unique_ptr<Network> cut_vocabulary(const Model& model, const Device& device, const VocabularyCut& cut) {
  const int vocabulary = model.network().output().outputs;
  if (cut.tokens == 0 || cut.tokens >= vocabulary) return nullptr;
  return std::make_unique<CutNetwork>(model.network(), device, choose_tokens(model, vocabulary, cut));
}

}  // namespace headrace
