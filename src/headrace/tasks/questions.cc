#include "headrace/tasks/questions.h"

#include <algorithm>
#include <array>
#include <map>

#include "headrace/base/ascii.h"

namespace headrace {
namespace {

constexpr size_t kMostCriteria = 255;
constexpr size_t kMostLevels = 10;
constexpr size_t kMostBranches = 1024;
constexpr size_t kMostMedia = 32;
// An independent question repeats its instructions in each branch.
constexpr size_t kMostTextBytes = 16 << 10;
constexpr size_t kMostBytesInAll = 1 << 20;

const std::string& wording(const JsonTree& tree, bool may_be_blank) {
  const std::string& text = tree.text();
  if (!may_be_blank && trim(text).empty()) tree.refuse("must not be empty");
  if (text.size() > kMostTextBytes) tree.refuse(fmt::format("is longer than {} KiB", kMostTextBytes >> 10));
  return text;
}

void check_count(const JsonTree& tree, size_t least, size_t most, std::string_view things) {
  if (const size_t count = tree.children.size(); count < least || count > most) {
    tree.refuse(fmt::format("must have from {} to {} {}, not {}", least, most, things, count));
  }
}

// Keys become the names of columns, in which SQL does not tell capitals from small letters.
void check_names(const JsonTree& object) {
  std::map<std::string, std::string_view> seen;
  for (const JsonTree& member : object.children) {
    if (trim(member.key).empty() || std::ranges::any_of(member.key, [](unsigned char c) { return c < ' '; })) {
      member.refuse("needs a name that is not blank and has no control character");
    }
    if (const auto [earlier, is_new] = seen.emplace(ascii_lower(member.key), member.key); !is_new) {
      member.refuse(fmt::format("differs from \"{}\" only in letter case. Rename one", earlier->second));
    }
  }
}

QuestionType type_of(const JsonTree& tree) {
  using enum QuestionType;
  for (const QuestionType type : {choice, score, noul, independent}) {
    if (tree.text() == name_of(type)) return type;
  }
  if (tree.text() == "boolean") return noul;
  tree.refuse("must be choice, score, noul, boolean or independent");
}

std::vector<Criterion> named_criteria(const JsonTree& tree, size_t least) {
  std::vector<Criterion> criteria;
  for (const JsonTree& member : tree.members(R"(an object of names and descriptions, as {"cat": "A cat", ...} is)")) {
    criteria.push_back({member.key, wording(member, true)});
  }
  check_count(tree, least, kMostCriteria, "names");
  check_names(tree);
  return criteria;
}

std::vector<Criterion> levels(const JsonTree& tree) {
  const std::vector<JsonTree>& items = tree.items(R"(a list of levels from the lowest, as ["None", "Some"] is)");
  check_count(tree, 2, kMostLevels, "levels");
  std::vector<Criterion> criteria;
  for (const JsonTree& item : items) {
    const std::string& level = wording(item, false);
    if (std::ranges::count(criteria, level, &Criterion::description) > 0) item.refuse("repeats an earlier level");
    criteria.push_back({std::to_string(criteria.size()), level});
  }
  return criteria;
}

std::vector<Criterion> true_and_false(const JsonTree* tree) {
  std::vector<Criterion> criteria = {{.name = "true"}, {.name = "false"}};
  if (tree == nullptr) return criteria;
  tree->allow_only({"true", "false"});
  for (Criterion& criterion : criteria) {
    if (const JsonTree* description = tree->find(criterion.name)) criterion.description = wording(*description, true);
  }
  return criteria;
}

void read_state(const JsonTree& state, ScoreRequest& request) {
  if (state.kind != JsonTree::Kind::object) {
    if (state.kind != JsonTree::Kind::text)
      state.refuse("must be text, or an object with text, images, audio or videos");
    request.text = state.text();
    return;
  }
  state.allow_only({"text", "images", "audio", "videos"});
  if (const JsonTree* text = state.find("text")) request.text = text->text();
  for (const std::string_view key : {"images", "videos", "audio"}) {
    const JsonTree* list = state.find(key);
    if (list == nullptr) continue;
    for (const JsonTree& item : list->items("a list, even of one")) {
      if (item.text().empty()) item.refuse("must not be empty");
      request.media.push_back(
          {.key = item.path, .url = item.text(), .video = key == "videos", .sound = key == "audio"});
    }
  }
  if (request.media.size() > kMostMedia)
    state.refuse(fmt::format("has more than {} images, videos and recordings", kMostMedia));
}

size_t bytes_asked(const Question& question) {
  size_t bytes = question.branches() * (question.name.size() + question.instructions.size());
  for (const auto& [name, description] : question.criteria) bytes += name.size() + description.size();
  return bytes;
}

}  // namespace

std::string_view name_of(QuestionType type) {
  return std::array{"choice", "score", "noul", "independent"}[static_cast<int>(type)];
}

std::string_view name_of(ScoreMethod method) {
  return std::array{"letters", "values", "words"}[static_cast<int>(method)];
}

std::vector<std::string> Question::outcomes() const {
  if (type == QuestionType::independent) return {"yes", "no"};
  std::vector<std::string> names(criteria.size());
  std::ranges::transform(criteria, names.begin(), &Criterion::name);
  return names;
}

Question question_of(const JsonTree& tree) {
  tree.allow_only({"type", "instructions", "criteria"});
  Question question{
      .name = tree.key, .type = type_of(tree.at("type")), .instructions = wording(tree.at("instructions"), false)};
  if (question.type == QuestionType::noul) {
    question.criteria = true_and_false(tree.find("criteria"));
  } else if (question.type == QuestionType::score) {
    question.criteria = levels(tree.at("criteria"));
  } else {
    question.criteria = named_criteria(tree.at("criteria"), question.type == QuestionType::choice ? 2 : 1);
  }
  return question;
}

Questions questions_of(const JsonTree& tree) {
  Questions questions;
  size_t branches = 0;
  size_t bytes = 0;
  for (const JsonTree& member : tree.members("an object with a key for each question")) {
    branches += questions.emplace_back(question_of(member)).branches();
    bytes += bytes_asked(questions.back());
  }
  if (questions.empty()) tree.refuse("must have at least one question");
  if (branches > kMostBranches) {
    tree.refuse(fmt::format("has {} questions and independent labels, and the limit is {}", branches, kMostBranches));
  }
  if (bytes > kMostBytesInAll) {
    tree.refuse(fmt::format("has over {} MiB of text, with an independent question's counted for each label",
                            kMostBytesInAll >> 20));
  }
  check_names(tree);
  return questions;
}

ScoreRequest request_of(const JsonTree& tree) {
  ScoreRequest request;
  const JsonTree& state = tree.at("state");
  read_state(state, request);
  if (trim(request.text).empty() && request.media.empty())
    state.refuse("must have a text, an image, a recording or a video");
  request.questions = questions_of(tree.at("questions"));
  return request;
}

ScoreMethod method_of(const JsonTree& tree) {
  for (const ScoreMethod method : {ScoreMethod::letters, ScoreMethod::values, ScoreMethod::words}) {
    if (tree.text() == name_of(method)) return method;
  }
  tree.refuse("must be letters, values or words");
}

Questions read_questions(const std::filesystem::path& path) {
  return read_json_file(path, [](const JsonTree& tree) {
    if (const JsonTree* inner = tree.find("questions"); inner != nullptr && inner->find("instructions") == nullptr) {
      throw UsageError("it has the key questions, as a request has. Use --request, or keep only what that key holds.");
    }
    return questions_of(tree);
  });
}

ScoreRequest read_request(const std::filesystem::path& path) {
  return read_json_file(path, [](const JsonTree& tree) {
    tree.allow_only({"state", "questions"});
    return request_of(tree);
  });
}

Member member_of(const Question& question) {
  Members named;
  std::vector<std::string> listed;
  for (const auto& [name, description] : question.criteria) {
    named.push_back({name, description});
    listed.push_back(description);
  }
  return {question.name, Members{{"type", std::string(name_of(question.type))},
                                 {"instructions", question.instructions},
                                 {"criteria", question.type == QuestionType::score ? Value(listed) : Value(named)}}};
}

}  // namespace headrace
