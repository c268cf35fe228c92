#pragma once

namespace headrace {

// Gives an easy handle of libcurl what all of ours have: protocols, user agent and certificates.
void set_common_options(void* curl);

}  // namespace headrace
