#include "headrace/text/byte_bpe.h"

#include <algorithm>
#include <bitset>
#include <functional>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/text/merger.h"
#include "headrace/text/nfc.h"
#include "headrace/text/utf8.h"

namespace headrace {
namespace {

// Added tokens that are text, such as <think>. Wherever one is spelled, it is taken whole.
class AddedWords {
 public:
  void add(std::string text, int id) {
    if (text.empty()) return;
    first_bytes_.set(static_cast<unsigned char>(text.front()));
    sizes_.insert(text.size());
    ids_[std::move(text)] = id;
  }

  // The text between them goes to `append_other`.
  void append_tokens(std::string_view text, std::vector<int>& tokens, const auto& append_other) const {
    for (size_t at = 0; at < text.size();) {
      const auto* word = longest_at(text.substr(at));
      if (word == nullptr) {
        ++at;
        continue;
      }
      if (at > 0) append_other(text.substr(0, at));
      tokens.push_back(word->second);
      text.remove_prefix(std::exchange(at, 0) + word->first.size());
    }
    if (!text.empty()) append_other(text);
  }

 private:
  [[nodiscard]] const std::pair<const std::string, int>* longest_at(std::string_view text) const {
    if (!first_bytes_[static_cast<unsigned char>(text.front())]) return nullptr;
    for (const size_t size : sizes_) {
      if (const auto found = ids_.find(std::string(text.substr(0, size))); found != ids_.end()) return &*found;
    }
    return nullptr;
  }

  std::bitset<256> first_bytes_;
  std::set<size_t, std::greater<>> sizes_;
  std::unordered_map<std::string, int> ids_;
};

class ByteBpe final : public Tokenizer {
 public:
  explicit ByteBpe(ByteBpeSpec spec) : spec_(std::move(spec)), bytes_(std::move(spec_.vocabulary)) {
    for (std::string& token : bytes_) {
      token = bytes_of_spelling(token);
      if (token.size() == 1) known_bytes_.set(static_cast<unsigned char>(token.front()));
    }
    if (spec_.has_unknown_token && !known_bytes_.all()) {
      throw Error("it uses an unk_token for bytes that it lacks, which is not implemented");
    }
    learned_ = bytes_.size();
    for (const auto& [id, text, special, normalised] : spec_.added) {
      bytes_.resize(std::max<size_t>(bytes_.size(), id + 1));
      added_[text] = id;
      bytes_[id] = special ? "" : spec_.fallback.empty() ? bytes_of_spelling(text) : normalise(text);
      if (!special) (normalised ? normalised_words_ : raw_words_).add(normalised ? normalise(text) : text, id);
    }
  }

  [[nodiscard]] std::vector<int> encode(std::string_view text) const override {
    std::vector<int> tokens;
    raw_words_.append_tokens(replace_invalid_utf8(text), tokens, [&](std::string_view raw) {
      normalised_words_.append_tokens(normalise(raw), tokens,
                                      [&](std::string_view plain) { append_pieces(plain, tokens); });
    });
    return tokens;
  }

  [[nodiscard]] bool can_encode(std::string_view text) const override {
    return known_bytes_.all() ||
           std::ranges::all_of(replace_invalid_utf8(text), [&](unsigned char byte) { return known_bytes_[byte]; });
  }

  [[nodiscard]] std::span<const int> opening() const override { return spec_.opening; }

  [[nodiscard]] std::string decode(std::span<const int> tokens) const override {
    std::string text;
    for (const int token : tokens) text += bytes(token);
    return replace_invalid_utf8(text);
  }

  [[nodiscard]] std::string_view bytes(int token) const override {
    return token >= 0 && std::cmp_less(token, bytes_.size()) ? bytes_[token] : std::string_view();
  }

  [[nodiscard]] std::optional<int> special(std::string_view name) const override {
    const auto found = added_.find(name);
    return found == added_.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] std::string_view special_name(int token) const override {
    const auto found = std::ranges::find_if(spec_.added, [&](const auto& added) { return added.id == token; });
    return found == spec_.added.end() ? std::string_view() : found->text;
  }

 private:
  [[nodiscard]] std::string normalise(std::string_view text) const {
    if (!spec_.fallback.empty()) return with_plain_spaces(text);
    return spec_.nfc ? to_nfc(text) : std::string(text);
  }

  void append_pieces(std::string_view text, std::vector<int>& tokens) const {
    std::vector<std::string_view> pieces = {text};
    for (const WordSplitter& splitter : spec_.splitters) pieces = splitter.split(pieces);
    if (!spec_.add_prefix_space) return append_words(std::move(pieces), tokens);
    for (const std::string_view piece : pieces) {
      const std::string spaced = (piece.front() == ' ' ? "" : " ") + std::string(piece);
      append_words({spaced}, tokens);
    }
  }

  void append_words(std::vector<std::string_view> words, std::vector<int>& tokens) const {
    static const WordSplitter gpt2(kGpt2Words);
    if (spec_.split_like_gpt2) words = gpt2.split(words);
    const Merger& pairs = merger();
    for (const std::string_view word : words) {
      if (const int whole = spec_.ignore_merges ? pairs.id_of(word) : -1; whole >= 0) {
        tokens.push_back(whole);
      } else {
        pairs.append_tokens(word, tokens);
      }
    }
  }

  // Made on first use, because transcribing without a prompt only decodes.
  const Merger& merger() const {
    std::call_once(merger_made_,
                   [this] { merger_ = Merger(std::span(bytes_).first(learned_), spec_.merges, spec_.fallback); });
    return merger_;
  }

  ByteBpeSpec spec_;
  std::vector<std::string> bytes_;  // by id
  size_t learned_;                  // the ids below this can be reached by merging
  std::bitset<256> known_bytes_;
  std::unordered_map<std::string_view, int> added_;
  AddedWords raw_words_;
  AddedWords normalised_words_;
  mutable std::once_flag merger_made_;
  mutable Merger merger_;
};

}  // namespace

std::string with_plain_spaces(std::string_view text) {
  constexpr std::string_view kSpace = "\u2581";
  std::string plain;
  for (size_t at = 0; (at = text.find(kSpace)) != std::string_view::npos; text.remove_prefix(at + kSpace.size())) {
    plain.append(text.substr(0, at)).push_back(' ');
  }
  return plain.append(text);
}

std::unique_ptr<Tokenizer> make_byte_bpe(ByteBpeSpec spec) { return std::make_unique<ByteBpe>(std::move(spec)); }

}  // namespace headrace
