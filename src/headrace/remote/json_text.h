#pragma once

// The JSON of requests, written straight into a string:
//
//   JsonWriter body(extra);
//   body.text("model", name);
//   body.add("max_tokens", 100);
//   post(body.finish());

#include <fmt/format.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

struct JsonMember {
  std::string name;
  std::string json;
};
using JsonMembers = std::vector<JsonMember>;

void append_quoted(std::string& out, std::string_view text);
std::string json_string(std::string_view text);
// The text of a JSON string. Any other value stays as it is spelled.
std::string unquoted(const std::string& json);

// Is given the URL of each image_url and video_url, and may change it.
using ChangeUrl = std::function<void(std::string& url)>;

// Throws RowError, with words that follow the text's name, unless it is an object. `change_url` applies in "messages".
JsonMembers members_of_json(std::string_view json, const ChangeUrl& change_url = {});

// Null if it is absent.
const JsonMember* find_member(std::span<const JsonMember> members, std::string_view name);

// An object in which `fixed` members take the place of those that are added. A null one only removes, and two objects
// of one name are merged.
class JsonWriter {
 public:
  explicit JsonWriter(std::span<const JsonMember> fixed = {}) : fixed_(fixed) {}

  // Starts a member that is not among the fixed ones. The caller appends its value.
  std::string& key(std::string_view name);

  void json(std::string_view name, std::string_view value);
  void text(std::string_view name, std::string_view value) { json(name, json_string(value)); }
  void add(std::string_view name, auto number_or_bool) { json(name, fmt::to_string(number_or_bool)); }

  std::string finish();

 private:
  std::span<const JsonMember> fixed_;
  std::vector<const JsonMember*> merged_;
  std::string out_;
};

}  // namespace headrace
