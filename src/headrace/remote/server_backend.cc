#include "headrace/remote/server_backend.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "headrace/remote/client/answers.h"
#include "headrace/remote/launch_command.h"
#include "headrace/remote/server_answers.h"
#include "headrace/remote/server_chat.h"
#include "headrace/remote/server_scores.h"
#include "headrace/remote/server_speech.h"
#include "headrace/remote/server_translation.h"
#include "headrace/text/suggest.h"

namespace headrace {
namespace {

bool suits(const ListedModel& model, std::optional<RequestKind> kind) {
  if (kind == RequestKind::speech && model.hears) return true;
  return !kind || !model.kind || model.kind == kind ||
         (kind == RequestKind::translation && model.kind == RequestKind::chat);
}

// Leaves those that `preferred` holds for, if there are any.
void prefer(std::vector<ListedModel>& models, const std::function<bool(const ListedModel&)>& preferred) {
  if (std::ranges::any_of(models, preferred)) std::erase_if(models, std::not_fn(preferred));
}

// A key may be allowed to use a model, and not to list them.
std::vector<ListedModel> list_models(EndpointClient& client, bool needed, const std::function<void()>& while_waiting) {
  try {
    return read_models(client.get("/models", while_waiting).value_or(""));
  } catch (const Forbidden&) {
    if (needed) throw;
    return {};
  }
}

// Some servers have names that they do not list, as Ollama has those without ":latest". Others answer to any name.
bool knows_name(const EndpointOptions& endpoint, const std::string& name, const std::function<void()>& while_waiting) {
  constexpr std::string_view kRoute = "/chat/completions";
  const std::unique_ptr<Transport> transport = Transport::open(endpoint);
  const auto answers_to = [&](std::string_view model) {
    const std::string body = trivial_request(kRoute, fmt::format(R"({{"model":{}}})", json_string(model)));
    const Exchange::Result result = transport->perform(
        {.url = endpoint_url(endpoint.url, kRoute), .body = body, .probe = true, .seconds = endpoint.read_seconds},
        while_waiting);
    return judge(result, Secrets(endpoint)).kind == Verdict::Kind::answered;
  };
  return answers_to(name) && !answers_to("headrace-no-such-model");
}

ListedModel choose_model(std::vector<ListedModel> models, const ServerOptions& options) {
  constexpr size_t kMostShown = 20;
  const std::string& wanted = options.model;
  if (models.empty()) {
    if (!wanted.empty()) return {.name = wanted};
    throw UsageError("the server lists no models at /models. Check that the URL ends in /v1, or give --model.");
  }
  std::vector<std::string> names(models.size());
  std::ranges::transform(models, names.begin(), &ListedModel::name);
  const std::string listed = fmt::format(
      "{:.2000}{}", fmt::to_string(fmt::join(std::span(names).first(std::min(names.size(), kMostShown)), ", ")),
      names.size() > kMostShown ? " and more" : "");
  if (std::ranges::count(names, wanted) > 0) {
    std::erase_if(models, [&](const ListedModel& model) { return model.name != wanted; });
    models.resize(1);
  } else if (!wanted.empty() && !options.launch) {  // a server may list what it was started with under another name
    const std::vector<std::string> nearest = nearest_strings(wanted, names, 1);
    throw UsageError("the server has no model {}. It has: {}.{}", wanted, listed,
                     nearest.empty() ? "" : fmt::format(" Did you mean --model {}?", nearest[0]));
  }
  std::erase_if(models, [&](const ListedModel& model) { return !suits(model, options.kind); });
  if (models.empty()) {
    throw UsageError("this job needs a {} model, and {}. The server has: {}.", name_of(*options.kind),
                     wanted.empty() ? "there is none" : wanted + " is not one", listed);
  }
  prefer(models, [&](const ListedModel& model) { return model.kind == options.kind; });
  if (options.sees) prefer(models, [](const ListedModel& model) { return !model.blind; });
  if (models.size() > 1) throw UsageError("the server has several models: {}. Choose one with --model.", listed);
  return models[0];
}

}  // namespace

struct ServerBackend::Connection {
  Connection(std::shared_ptr<EndpointClient> client, const ListedModel& chosen, const ServerOptions& options)
      : listed(chosen),
        link{.client = std::move(client), .kind = chosen.server, .model = chosen.name, .extra = options.extra},
        // Of a user's own command, we cannot know what it may read.
        media(link, options.media,
              options.launch && options.launch->command.empty() ? std::optional(options.launch->media_folder)
                                                                : std::nullopt),
        speech(link) {}

  [[nodiscard]] bool translates() const { return listed.kind == RequestKind::translation; }

  ListedModel listed;
  ServerLink link;
  MediaSender media;
  ServerSpeech speech;
};

ServerBackend::ServerBackend(ServerOptions options) : options_(std::move(options)) {}
ServerBackend::~ServerBackend() = default;

void ServerBackend::start(const std::function<void()>& while_waiting) {
  if (started_) return;
  EndpointOptions endpoint = options_.endpoint;
  if (const JsonMember* key = find_member(options_.extra, "api_key")) endpoint.secrets.push_back(unquoted(key->json));
  if (options_.launch) {
    LaunchOptions launch = *options_.launch;
    launch.while_waiting = while_waiting;
    launched_ = LaunchedServer::launch(launch);
    endpoint.url = launched_->url();
    endpoint.proxy = "";
    std::ranges::copy(secrets_of_launch(launch), std::back_inserter(endpoint.secrets));
  }
  std::shared_ptr<EndpointClient> client = EndpointClient::open(endpoint);
  std::vector<ListedModel> models = list_models(*client, model().empty(), while_waiting);
  const bool unlisted =
      !model().empty() && !models.empty() && std::ranges::count(models, model(), &ListedModel::name) == 0;
  if (unlisted && !launches() && options_.kind != RequestKind::speech && knows_name(endpoint, model(), while_waiting)) {
    models = {{.name = model(), .server = models[0].server}};
  }
  const ListedModel chosen = choose_model(std::move(models), options_);
  if (options_.model.empty()) options_.model = chosen.name;
  connection_ = std::make_unique<Connection>(std::move(client), chosen, options_);
  started_ = true;
}

void ServerBackend::check_running() const {
  if (started_ && launched_) launched_->check_running();
}

std::optional<ServerKind> ServerBackend::kind() const {
  if (started_) return connection_->link.kind;
  if (!options_.launch || !options_.launch->command.empty()) return std::nullopt;
  return options_.launch->engine == "headrace" ? ServerKind::headrace : ServerKind::other;
}

int ServerBackend::rows_wanted() const { return started_ ? connection_->link.client->rows_wanted() : 1; }

EndpointStats ServerBackend::stats() const { return started_ ? connection_->link.client->stats() : EndpointStats(); }

Abilities ServerBackend::abilities() const {
  const ListedModel listed = started_ ? connection_->listed : ListedModel();
  return {.kind = options_.kind.value_or(listed.kind.value_or(RequestKind::chat)),
          .remote = true,
          .by_sentence = listed.by_sentence,
          .has_chat_format = true,
          .frames = listed.blind ? std::nullopt
                                 : std::optional(FrameChoice{.fps = 0, .max_frames = 0, .sound = listed.hears}),
          .hears = listed.hears || !listed.kind};
}

void ServerBackend::check(const RequestOptions& options) const {
  if (started_ && !suits(connection_->listed, options.kind)) {
    throw UsageError("{} is not a {} model.", model(), name_of(options.kind));
  }
  const ServerKind listed_server = kind().value_or(ServerKind::other);
  if (options.kind == RequestKind::speech) ServerSpeech::check(options, listed_server);
  if (options.kind != RequestKind::translation) return;
  if (options.translation.length_extra) {
    throw UsageError("--length-extra cannot go to a server, since only it knows the tokens. Use --max-new-tokens.");
  }
  if (started_ && connection_->translates()) return check_translation(connection_->link, options);
  if (started_ || kind() == ServerKind::other) check_chat_translation(options);
}

Future<Reply> ServerBackend::submit(const Request& request) {
  Connection& to = *connection_;
  if (request.options.kind == RequestKind::speech) return to.speech.post(request);
  if (request.options.kind == RequestKind::translation) {
    return to.translates() ? post_translation(to.link, request) : post_chat_translation(to.link, to.media, request);
  }
  return request.branches.empty() ? post_chat(to.link, to.media, request) : post_lettered(to.link, to.media, request);
}

Future<Reply> ServerBackend::submit_body(std::string_view json, const Request& defaults, const ChangeUrl& change_url) {
  return post_chat_body(connection_->link, json, defaults, change_url);
}

Future<Reply> ServerBackend::decide(const Request& request, std::string_view questions, std::string_view method) {
  return post_decision(connection_->link, connection_->media, request, questions, method);
}

}  // namespace headrace
