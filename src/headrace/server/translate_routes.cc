// LibreTranslate's /translate and /languages.

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "headrace/base/ascii.h"
#include "headrace/server/json.h"
#include "headrace/server/route.h"
#include "headrace/tasks/translate.h"
#include "headrace/text/language_tags.h"

namespace headrace::server {
namespace {

constexpr size_t kMostBodyBytes = 4 << 20;
constexpr size_t kMostTexts = 10'000;

struct Choice {
  ServedModel* model = nullptr;
  RequestOptions options;
  bool automatic = false;  // the source is "auto"
};

// A model with no languages, such as a summariser, would take any pair. So it is the last resort.
std::vector<ServedModel*> candidates(const Service& service, const Parameters& parameters) {
  std::vector<ServedModel*> models = find_models(service, RequestKind::translation, parameters.text("model"));
  const auto has_none = [](const ServedModel* model) { return model->abilities().target_languages.empty(); };
  if (!std::ranges::all_of(models, has_none)) std::erase_if(models, has_none);
  return models;
}

// Empty if the model takes the request.
std::string objection(const ServedModel& model, const Choice& choice) {
  try {
    model.engine().check(choice.options);
    return "";
  } catch (const UsageError& error) {
    if (choice.automatic && model.abilities().source_languages.size() > 1) {
      return "the language of a text is not detected, so source cannot be auto. /languages lists the sources.";
    }
    return in_route_terms(error.what(), {{"--from", "source"}, {"--to", "target"}});
  }
}

// The first model that has the pair.
Choice choose(const Service& service, const Parameters& parameters) {
  const std::vector<ServedModel*> models = candidates(service, parameters);
  const auto language = [&](std::string_view name) {
    std::optional<std::string> value = parameters.text(name);
    if (!value && !models[0]->abilities().target_languages.empty()) throw HttpError(400, "{} is missing.", name);
    return std::move(value).value_or("");
  };
  const std::string source = language("source");
  Choice choice{.options = service.defaults, .automatic = ascii_lower(source) == "auto"};
  choice.options.kind = RequestKind::translation;
  choice.options.translation.from = choice.automatic ? "" : source;
  choice.options.translation.to = language("target");

  std::vector<std::string> objections;
  for (ServedModel* model : models) {
    if (const std::string reason = objection(*model, choice); !reason.empty()) {
      objections.push_back(fmt::format("{}: {}", model->name(), reason));
    } else if (choice.model == nullptr) {
      choice.model = model;
      if (!choice.automatic) break;
    } else if (choice.model->abilities().source_languages != model->abilities().source_languages) {
      throw HttpError(400, "source cannot be auto: models for several languages are loaded. Name the source or model.");
    }
  }
  if (choice.model == nullptr) throw HttpError(400, "{}", fmt::join(objections, " "));
  return choice;
}

std::vector<Row> rows_of(const Parameters& parameters) {
  std::vector<std::string> texts = parameters.texts("q");
  if (texts.empty() && !parameters.is_list("q")) throw HttpError(400, "q is missing: it is the text to translate.");
  if (texts.size() > kMostTexts) throw HttpError(413, "q has {} texts, and the limit is {}.", texts.size(), kMostTexts);
  std::vector<Row> rows(texts.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i].text = std::move(texts[i]);
  return rows;
}

Response translate(const Service& service, Call& call) {
  const Parameters& parameters = call.parameters;
  std::vector<Row> rows = rows_of(parameters);
  if (parameters.text("format").value_or("text") != "text") throw HttpError(400, "format must be text.");
  const bool alternatives = parameters.number("alternatives", 0, 100) > 0;
  const Choice choice = choose(service, parameters);
  const auto make_task = [&](Backend& backend, Workers& workers, int spare) {
    return make_translate_task(backend, workers, {.request = choice.options, .spare_sentences = spare});
  };
  const Results results = choice.model->run(make_task, std::move(rows), call.request.client());

  // Each key holds a list if q was one.
  Json::Members members;
  const auto add = [&](const char* key, const auto& value_for_row) {
    std::vector<Json> values;
    values.reserve(results.records.size());
    for (size_t row = 0; row < results.records.size(); ++row) values.push_back(value_for_row(row));
    members.emplace_back(key, parameters.is_list("q") ? Json::array(values) : values[0]);
  };
  add("translatedText", [&](size_t row) {
    const auto* text = results.find<std::string>(row, "translation");
    return text != nullptr ? Json(*text) : Json("");
  });
  add("flags", [&](size_t row) { return Json::texts(results.records[row].flags); });
  if (alternatives) add("alternatives", [](size_t) { return Json::array({}); });
  if (const auto& sources = choice.model->abilities().source_languages; choice.automatic && sources.size() == 1) {
    add("detectedLanguage", [&](size_t) { return Json::object({{"confidence", 0.0}, {"language", sources[0]}}); });
  }
  return Json::object(members).response();
}

// Clients look up the names of targets here too, so one that is no source is listed, with no targets of its own.
Response languages(const Service& service, const Call& call) {
  const std::optional<std::string> name = call.parameters.text("model");
  if (name) find_models(service, RequestKind::translation, name);
  std::map<std::string, std::set<std::string>> pairs;
  for (const ServedModel& model : service.models) {
    const Abilities& abilities = model.abilities();
    if (abilities.kind != RequestKind::translation || (name && model.name() != *name)) continue;
    const std::vector<std::string>& targets = abilities.target_languages;
    for (const std::string& target : targets) pairs.try_emplace(target);
    for (const std::string& source : abilities.source_languages) pairs[source].insert(targets.begin(), targets.end());
    if (abilities.source_languages.empty() && !targets.empty()) pairs["auto"].insert(targets.begin(), targets.end());
  }
  std::vector<Json> list;
  list.reserve(pairs.size());
  for (const auto& [code, targets] : pairs) {
    list.push_back(Json::object({{"code", code},
                                 {"name", code == "auto" ? "Any language" : language_name(code)},
                                 {"targets", Json::array({targets.begin(), targets.end()})}}));
  }
  return Json::array(list).response();
}

}  // namespace

std::vector<Route> translate_routes(const Service& service) {
  const auto route = [&](const char* path) {
    return Route{.method = "POST",
                 .path = path,
                 .api = Api::libre_translate,
                 .most_body_bytes = kMostBodyBytes,
                 .answer = [&service](Call& call) { return translate(service, call); }};
  };
  // The second is for clients that know the server by OpenAI's URL alone.
  return {route("/translate"),
          route("/v1/translate"),
          {.method = "GET", .path = "/languages", .api = Api::libre_translate, .answer = [&service](Call& call) {
             return languages(service, call);
           }}};
}

}  // namespace headrace::server
