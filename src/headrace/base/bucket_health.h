#pragma once

#include <string_view>

namespace headrace {

// Whether calls to this URL's bucket have failed several times, and are waiting for it to come back. See
// open_file_system(), whose calls keep the record.
bool bucket_is_down(std::string_view url);

}  // namespace headrace
