#pragma once

// Two ways to have a server score. Each takes one message: media, and then any text.

#include <string_view>

#include "headrace/models/request.h"
#include "headrace/remote/media_sender.h"

namespace headrace {

// Reads each branch's answers, which are single letters, off the likeliest first tokens of a reply. A letter that is
// not among them gets the most that it could have, and the reply is `truncated` if that matters.
Future<Reply> post_lettered(const ServerLink& link, MediaSender& media, const Request& request);

// Our own server's /decide. `questions` is their JSON object.
Future<Reply> post_decision(const ServerLink& link, MediaSender& media, const Request& request,
                            std::string_view questions, std::string_view method);

}  // namespace headrace
