#include "headrace/measure/tune/metrics.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "headrace/text/error_rate.h"
#include "headrace/text/nfc.h"

namespace headrace {
namespace {

// A text without its spaces.
class Characters {
 public:
  explicit Characters(std::string_view text) {
    for (const char byte : text) {
      if (byte == ' ' || (byte >= '\t' && byte <= '\r')) continue;
      if ((static_cast<unsigned char>(byte) & 0xC0U) != 0x80U) starts_.push_back(bytes_.size());
      bytes_ += byte;
    }
    starts_.push_back(bytes_.size());
  }

  [[nodiscard]] size_t grams(size_t order) const { return starts_.size() - std::min(order, starts_.size()); }
  [[nodiscard]] std::string_view gram(size_t at, size_t order) const {
    return std::string_view(bytes_).substr(starts_[at], starts_[at + order] - starts_[at]);
  }

 private:
  std::string bytes_;
  std::vector<size_t> starts_;
};

double shared_grams(const Characters& wanted, const Characters& given, size_t order) {
  std::unordered_map<std::string_view, int> left;
  for (size_t at = 0; at < wanted.grams(order); ++at) ++left[wanted.gram(at, order)];
  double shared = 0;
  for (size_t at = 0; at < given.grams(order); ++at) shared += left[given.gram(at, order)]-- > 0 ? 1 : 0;
  return shared;
}

template <class Credit>
Grade grade_answers(const RowResult& reference, const RowResult& result, Credit credit) {
  Grade grade;
  for (size_t at = 0; at < reference.answers.size(); ++at) {
    const std::vector<double>& wanted = reference.answers[at].probabilities;
    if (wanted.empty()) continue;
    grade.possible += 1;
    const bool answered = at < result.answers.size() && result.answers[at].probabilities.size() == wanted.size();
    if (answered) grade.earned += credit(wanted, result.answers[at].probabilities);
  }
  return grade;
}

}  // namespace

// Two results are compared in one language, or one that detects another would have other units.
Grade word_accuracy(const RowResult& reference, const RowResult& result) {
  const std::string& language = reference.language.empty() ? result.language : reference.language;
  const ErrorCount count = count_errors(reference.text, result.text, language);
  return {.earned = static_cast<double>(count.units - count.edits), .possible = static_cast<double>(count.units)};
}

Grade chrf(const RowResult& reference, const RowResult& result) {
  constexpr size_t kLongestGram = 6;
  constexpr double kBetaSquared = 4;
  const Characters wanted(to_nfc(reference.text));
  const Characters given(to_nfc(result.text));
  const size_t orders = std::min({kLongestGram, wanted.grams(1), given.grams(1)});
  double precision = 0;
  double recall = 0;
  for (size_t order = 1; order <= orders; ++order) {
    const double shared = shared_grams(wanted, given, order) / static_cast<double>(orders);
    precision += shared / static_cast<double>(given.grams(order));
    recall += shared / static_cast<double>(wanted.grams(order));
  }
  const double score = recall > 0 ? (1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall) : 0;
  const auto length = static_cast<double>(wanted.grams(1));
  return {.earned = score * length, .possible = length};
}

Grade label_accuracy(const RowResult& reference, const RowResult& result) {
  return grade_answers(reference, result, [](const std::vector<double>& wanted, const std::vector<double>& given) {
    return wanted[std::ranges::max_element(given) - given.begin()];
  });
}

Grade shared_probability(const RowResult& reference, const RowResult& result) {
  return grade_answers(reference, result, [](const std::vector<double>& wanted, const std::vector<double>& given) {
    double shared = 0;
    for (size_t at = 0; at < wanted.size(); ++at) shared += std::min(wanted[at], given[at]);
    return shared;
  });
}

}  // namespace headrace
