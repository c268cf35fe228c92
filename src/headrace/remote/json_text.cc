#include "headrace/remote/json_text.h"

#include <simdjson.h>

#include <algorithm>

#include "headrace/base/error.h"

namespace headrace {
namespace {

using simdjson::dom::element;

// The parser bounds the depth.
void copy_with_urls(element value, bool is_url, const ChangeUrl& change_url, std::string& out) {
  const char* gap = "";
  if (value.is_array()) {
    out += '[';
    for (const element item : simdjson::dom::array(value)) {
      copy_with_urls(item, false, change_url, out += std::exchange(gap, ","));
    }
    out += ']';
  } else if (value.is_object()) {
    out += '{';
    for (const auto [name, item] : simdjson::dom::object(value)) {
      append_quoted(out += std::exchange(gap, ","), name);
      const bool leads_to_url = is_url ? name == "url" : name == "image_url" || name == "video_url";
      copy_with_urls(item, leads_to_url, change_url, out += ':');
    }
    out += '}';
  } else if (is_url && value.is_string()) {
    std::string url(value.get_string().value());
    change_url(url);
    append_quoted(out, url);
  } else {
    out += simdjson::minify(value);
  }
}

}  // namespace

void append_quoted(std::string& out, std::string_view text) {
  const auto is_special = [](char c) { return static_cast<unsigned char>(c) < 0x20 || c == '"' || c == '\\'; };
  out += '"';
  while (true) {
    const size_t plain = std::ranges::find_if(text, is_special) - text.begin();
    out += text.substr(0, plain);
    if (plain == text.size()) break;
    if (const char c = text[plain]; c == '\n') {
      out += "\\n";
    } else if (c == '"' || c == '\\') {
      (out += '\\') += c;
    } else {
      out += fmt::format("\\u{:04x}", int{c});
    }
    text.remove_prefix(plain + 1);
  }
  out += '"';
}

std::string json_string(std::string_view text) {
  std::string json;
  append_quoted(json, text);
  return json;
}

std::string unquoted(const std::string& json) {
  if (!json.starts_with('"')) return json;
  simdjson::dom::parser parser;
  return std::string(parser.parse(json).get_string().value());
}

JsonMembers members_of_json(std::string_view json, const ChangeUrl& change_url) {
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (const auto error = parser.parse(json.data(), json.size()).get(object); error != simdjson::SUCCESS) {
    throw RowError("is not a JSON object in UTF-8 ({}).", simdjson::error_message(error));
  }
  JsonMembers members;
  for (const auto [name, value] : object) {
    std::string& out = members.emplace_back(JsonMember{.name = std::string(name)}).json;
    if (change_url && name == "messages") {
      copy_with_urls(value, false, change_url, out);
    } else {
      out = simdjson::minify(value);
    }
  }
  return members;
}

const JsonMember* find_member(std::span<const JsonMember> members, std::string_view name) {
  const auto found = std::ranges::find(members, name, &JsonMember::name);
  return found == members.end() ? nullptr : &*found;
}

std::string& JsonWriter::key(std::string_view name) {
  constexpr size_t kUsualBytes = 512;
  if (out_.empty()) out_.reserve(kUsualBytes);
  append_quoted(out_ += out_.empty() ? '{' : ',', name);
  return out_ += ':';
}

void JsonWriter::json(std::string_view name, std::string_view value) {
  const JsonMember* fixed = find_member(fixed_, name);
  if (fixed == nullptr) {
    key(name) += value;
  } else if (fixed->json.starts_with('{') && value.starts_with('{')) {
    const JsonMembers theirs = members_of_json(fixed->json);
    JsonWriter both(theirs);
    for (const JsonMember& ours : members_of_json(value)) both.json(ours.name, ours.json);
    key(name) += both.finish();
    merged_.push_back(fixed);
  }
}

std::string JsonWriter::finish() {
  for (const JsonMember& member : fixed_) {
    if (member.json != "null" && std::ranges::count(merged_, &member) == 0) key(member.name) += member.json;
  }
  out_ += out_.empty() ? "{}" : "}";
  return std::move(out_);
}

}  // namespace headrace
