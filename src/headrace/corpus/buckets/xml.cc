#include "headrace/corpus/buckets/xml.h"

#include <fmt/format.h>
#include <unicode/unistr.h>

#include <charconv>
#include <cstdint>
#include <map>

namespace headrace {
namespace {

std::string entity_text(std::string_view name) {
  static const std::map<std::string_view, const char*> named{
      {"amp", "&"}, {"lt", "<"}, {"gt", ">"}, {"quot", "\""}, {"apos", "'"}};
  if (const auto found = named.find(name); found != named.end()) return found->second;
  if (!name.starts_with('#')) return fmt::format("&{};", name);
  const bool hex = name.starts_with("#x");
  name.remove_prefix(hex ? 2 : 1);
  int32_t character = 0;
  std::from_chars(name.data(), name.data() + name.size(), character, hex ? 16 : 10);
  std::string text;
  return icu::UnicodeString(character).toUTF8String(text);
}

}  // namespace

std::vector<std::string_view> xml_elements(std::string_view xml, std::string_view tag) {
  const std::string opening = fmt::format("<{}>", tag);
  const std::string closing = fmt::format("</{}>", tag);
  std::vector<std::string_view> elements;
  for (size_t start = xml.find(opening); start != std::string_view::npos; start = xml.find(opening)) {
    xml.remove_prefix(start + opening.size());
    elements.push_back(xml.substr(0, xml.find(closing)));
    xml.remove_prefix(elements.back().size());
  }
  return elements;
}

std::string xml_text(std::string_view xml, std::string_view tag) {
  const std::vector<std::string_view> elements = xml_elements(xml, tag);
  std::string_view rest = elements.empty() ? "" : elements[0];
  std::string text;
  while (true) {
    const size_t start = rest.find('&');
    const size_t end = rest.find(';', start);
    if (end == std::string_view::npos) return text.append(rest);
    text.append(rest.substr(0, start)).append(entity_text(rest.substr(start + 1, end - start - 1)));
    rest.remove_prefix(end + 1);
  }
}

}  // namespace headrace
