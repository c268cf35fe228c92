#include "headrace/corpus/input/ids.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <vector>

#include "headrace/base/error.h"
#include "headrace/corpus/input/digest.h"

namespace headrace {
namespace {

Digester::Digest sha1(std::string_view bytes) {
  thread_local Digester digester("SHA-1");
  return digester(bytes);
}

// Its first 8 bytes.
uint64_t sha1_number(std::string_view bytes) {
  const auto digest = sha1(bytes);
  uint64_t number = 0;
  for (size_t i = 0; i < sizeof number; ++i) number = number << 8 | digest[i];
  return number;
}

std::string sha1_hex(std::string_view bytes) {
  const Digester::Digest digest = sha1(bytes);
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + SHA_DIGEST_LENGTH, ""));
}

std::string quote(std::string_view text, bool ascii = false) {
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, plain)) return fmt::format("\"{}\"", text);
  return nlohmann::json(escape_invalid_utf8(text)).dump(-1, ' ', ascii);
}

// Spells a row as JSON with each blob replaced by its hash, and notes where the blobs were, so that bytes never pass
// for the text of their hash.
struct Speller {
  std::string spell(const Scalar& scalar) {
    if (const auto* text = std::get_if<std::string_view>(&scalar)) return quote(*text);
    const auto* blob = std::get_if<Blob>(&scalar);
    if (blob == nullptr) return "null";
    blob_paths.push_back(fmt::format("[{}]", fmt::join(path, ", ")));
    return quote(sha1_hex(blob->bytes));
  }

  std::string spell(const Cell& cell) {
    return std::visit([this](const auto& value) { return spell(value); }, cell);
  }

  template <class T>
  std::string spell(const std::map<std::string, T>& object) {
    std::vector<std::string> members;
    for (const auto& [key, value] : object) {
      path.push_back(quote(key, true));
      members.push_back(quote(key) + ": " + spell(value));
      path.pop_back();
    }
    return fmt::format("{{{}}}", fmt::join(members, ", "));
  }

  std::vector<std::string> path;
  std::vector<std::string> blob_paths;
};

}  // namespace

std::string escape_invalid_utf8(std::string_view bytes) {
  std::string text;
  size_t copied = 0;
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  for (size_t end = 0; end < bytes.size();) {
    const size_t start = end;
    UChar32 character = 0;
    U8_NEXT(data, end, bytes.size(), character);
    if (character >= 0) continue;
    text += bytes.substr(copied, start - copied);
    text += fmt::format("\\x{:02x}", fmt::join(data + start, data + end, "\\x"));
    copied = end;
  }
  text += bytes.substr(copied);
  return text;
}

int shard_of(std::string_view id, int world) {
  if (world == 1) return 0;
  return static_cast<int>(sha1_number(id) % world);
}

std::string content_id(const std::map<std::string, Cell>& row) {
  Speller speller;
  std::string text = speller.spell(row);
  if (!speller.blob_paths.empty()) {
    std::ranges::sort(speller.blob_paths);
    text = fmt::format("bytes-v1:[{}]\n{}", fmt::join(speller.blob_paths, ", "), text);
  }
  return fmt::format("{:016x}", sha1_number(text));
}

}  // namespace headrace
