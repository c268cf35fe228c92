#include "headrace/cli/bench/variants.h"

#include <algorithm>
#include <set>

#include "headrace/base/error.h"
#include "headrace/cli/toml_file.h"
#include "headrace/text/suggest.h"

namespace headrace {
namespace {

constexpr const char* kReferenceKey = "quality-reference-overrides";

class ItemReader {
 public:
  ItemReader(std::string place, const std::vector<std::string>& flags) : place_(std::move(place)), flags_(flags) {}

  [[nodiscard]] NamedFlags read(const toml::table& table, bool is_variant) const {
    NamedFlags item;
    std::set<std::string> seen;
    for (const auto& [key, value] : table) {
      const std::string word = flag_of_key(key.str());
      if (!seen.insert(word).second) throw UsageError("{} sets {} twice. Keep one.", place_, key.str());
      if (word == "name") {
        item.name = text_of(key.str(), value);
      } else if (word == "description") {
        item.description = text_of(key.str(), value);
      } else if (word == "overrides") {
        add_table(key.str(), value, item.entries);
      } else if (word == kReferenceKey && is_variant) {
        add_table(key.str(), value, item.reference_entries);
      } else {
        add_flag(key.str(), value, item.entries);
      }
    }
    if (item.name.empty()) throw UsageError("{} needs a name, such as: name = \"short\"", place_);
    return item;
  }

 private:
  [[nodiscard]] std::string text_of(std::string_view key, const toml::node& value) const {
    if (const auto* text = value.as_string()) return text->get();
    throw UsageError("{} in {} must be a text in quotes.", key, place_);
  }

  void add_table(std::string_view key, const toml::node& value, std::vector<ProfileEntry>& entries) const {
    if (!value.is_table()) throw UsageError("{0} in {1} must be a table, such as: {0} = {{ beam = 2 }}", key, place_);
    for (const auto& [name, setting] : *value.as_table()) add_flag(name.str(), setting, entries);
  }

  void add_flag(std::string_view key, const toml::node& value, std::vector<ProfileEntry>& entries) const {
    const std::string flag = flag_of_key(key);
    if (std::ranges::count(flags_, flag) > 0) return add_entry(key, value, place_, entries);
    std::vector<std::string> known = flags_;
    known.insert(known.end(), {"name", "description", "overrides"});
    const std::vector<std::string> nearest = nearest_strings(flag, known, 1);
    throw UsageError("{} sets \"{}\", which is not a flag of this job that can be varied.{}", place_, key,
                     nearest.empty() ? "" : fmt::format(" Did you mean {}?", nearest[0]));
  }

  std::string place_;
  const std::vector<std::string>& flags_;
};

std::vector<NamedFlags> read_items(const toml::node& list, const std::string& noun, const std::string& path,
                                   const std::vector<std::string>& flags) {
  if (!list.is_array_of_tables()) throw UsageError("in {0}, each {1} must start with a line [[{1}s]].", path, noun);
  std::vector<NamedFlags> items;
  for (const toml::node& table : *list.as_array()) {
    const ItemReader reader(fmt::format("the {} at line {} of {}", noun, table.source().begin.line, path), flags);
    NamedFlags item = reader.read(*table.as_table(), noun == "variant");
    if (std::ranges::count(items, item.name, &NamedFlags::name) > 0) {
      throw UsageError("{} has two {}s named \"{}\". Rename one.", path, noun, item.name);
    }
    items.push_back(std::move(item));
  }
  return items;
}

}  // namespace

Variants read_variants(const std::string& path, const std::vector<std::string>& flags) {
  Variants read;
  std::set<std::string> seen;
  for (const auto& [key, list] : read_toml(path, "variants file", "variants")) {
    std::string noun = flag_of_key(key.str());
    if (noun.ends_with('s')) noun.pop_back();
    if (noun != "scenario" && noun != "variant") {
      throw UsageError("{} has the key \"{}\". It may hold only [[scenarios]] and [[variants]].", path, key.str());
    }
    if (!seen.insert(noun).second) throw UsageError("{} spells [[{}s]] in two ways. Keep one.", path, noun);
    (noun == "scenario" ? read.scenarios : read.variants) = read_items(list, noun, path, flags);
  }
  if (seen.empty()) throw UsageError("{} lists no [[scenarios]] and no [[variants]].", path);
  return read;
}

}  // namespace headrace
