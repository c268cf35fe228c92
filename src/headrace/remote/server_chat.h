#pragma once

// Requests to a server's decoder. Their futures go on in the client's thread.

#include <string>
#include <string_view>

#include "headrace/models/request.h"
#include "headrace/remote/media_sender.h"

namespace headrace {

// The request's messages, or else its text to continue.
Future<Reply> post_chat(const ServerLink& link, MediaSender& media, const Request& request);

// An OpenAI body as it stands, but for the model. `defaults` fills in what it leaves out, its system message too.
Future<Reply> post_chat_body(const ServerLink& link, std::string_view json, const Request& defaults,
                             const ChangeUrl& change_url);

// Fails as the client does, but stops the run if the server bars the file:// media that was `sent`.
Future<EndpointAnswer> post_with_media(const ServerLink& link, EndpointCall call, const SentMedia& sent);

}  // namespace headrace
