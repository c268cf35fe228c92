#pragma once

// Translation by a server: with a prompt for a chat model, or through LibreTranslate's route for a translation model.

#include "headrace/models/request.h"
#include "headrace/remote/media_sender.h"

namespace headrace {

// The checks throw UsageError.
void check_chat_translation(const RequestOptions& options);
Future<Reply> post_chat_translation(const ServerLink& link, MediaSender& media, const Request& request);

// It asks the server whether its model has the languages.
void check_translation(const ServerLink& link, const RequestOptions& options);
Future<Reply> post_translation(const ServerLink& link, const Request& request);

}  // namespace headrace
