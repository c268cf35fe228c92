// OpenAI's list of models.

#include <ctime>

#include "headrace/server/json.h"
#include "headrace/server/route.h"

namespace headrace::server {
namespace {

constexpr std::string_view kOneModel = "/v1/models/";

Json describe(const ServedModel& model, int64_t started) {
  const Abilities& abilities = model.abilities();
  Json::Members members = {{"id", model.name()},
                           {"object", "model"},
                           {"created", started},
                           {"owned_by", "headrace"},
                           {"kind", std::string(name_of(abilities.kind))}};
  if (abilities.kind == RequestKind::chat) {
    members.emplace_back("max_model_len", int64_t{abilities.context_tokens});
    std::vector<std::string> modalities = {"text"};
    if (abilities.frames) modalities.insert(modalities.end(), {"image", "video"});
    if (abilities.hears) modalities.emplace_back("audio");
    members.emplace_back("input_modalities", Json::texts(modalities));
  }
  if (!abilities.by_sentence && abilities.kind == RequestKind::translation)
    members.emplace_back("reads", "whole texts");
  return Json::object(members);
}

}  // namespace

std::vector<Route> model_routes(const Service& service) {
  const int64_t started = std::time(nullptr);
  const auto list = [&service, started](Call&) {
    std::vector<Json> models;
    for (const ServedModel& model : service.models) models.push_back(describe(model, started));
    return Json::object({{"object", "list"}, {"data", Json::array(models)}}).response();
  };
  const auto retrieve = [&service, started](Call& call) {
    const std::string name = call.request.path().substr(kOneModel.size());
    for (const ServedModel& model : service.models) {
      const bool aliased = name == kSpeechAlias && model.abilities().takes(RequestKind::speech);
      if (aliased || model.name() == name) return describe(model, started).response();
    }
    throw HttpError(404, "No model {} is loaded. /v1/models lists those that are.", name);
  };
  return {{.method = "GET", .path = "/v1/models", .answer = list},
          {.method = "GET", .path = fmt::format("{}*", kOneModel), .answer = retrieve}};
}

}  // namespace headrace::server
