#pragma once

// Typed questions, as files and requests spell them. Every fault is a UsageError that names the key.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/corpus/record.h"
#include "headrace/tasks/json_tree.h"

namespace headrace {

enum class QuestionType : uint8_t { choice, score, noul, independent };

enum class ScoreMethod : uint8_t {
  letters,  // a branch has its question, and its answers are codes
  values,   // the shared prefix has all the questions, and a branch only a key of JSON and its values
  words,    // a branch has its question, and then that key and those values
};

inline constexpr ScoreMethod kDefaultScoreMethod = ScoreMethod::words;

std::string_view name_of(QuestionType type);
std::string_view name_of(ScoreMethod method);

struct Criterion {
  std::string name;
  std::string description;  // empty only if the name says all

  bool operator==(const Criterion&) const = default;
};

struct Question {
  std::string name;
  QuestionType type = QuestionType::noul;
  std::string instructions;
  std::vector<Criterion> criteria;  // a score's are named "0", "1"..., and a noul's "true" and "false"

  // An independent question has a branch for each label, and any other has one.
  [[nodiscard]] size_t branches() const { return type == QuestionType::independent ? criteria.size() : 1; }
  // The names of what each branch chooses from.
  [[nodiscard]] std::vector<std::string> outcomes() const;

  bool operator==(const Question&) const = default;
};

using Questions = std::vector<Question>;

struct NamedMedia {
  std::string key;  // where it stands, such as "state.videos[0]"
  std::string url;  // or path
  bool video = false;
  bool sound = false;
};

struct ScoreRequest {
  std::string text;
  std::vector<NamedMedia> media;  // the images, the videos, then the recordings
  Questions questions;
};

// A member of the object of questions, and the whole of it.
Question question_of(const JsonTree& tree);
Questions questions_of(const JsonTree& tree);
// Reads `state` and `questions`, and leaves other keys to the caller.
ScoreRequest request_of(const JsonTree& tree);
ScoreMethod method_of(const JsonTree& tree);

Questions read_questions(const std::filesystem::path& path);
ScoreRequest read_request(const std::filesystem::path& path);

// The question's name with what question_of() reads.
Member member_of(const Question& question);

}  // namespace headrace
