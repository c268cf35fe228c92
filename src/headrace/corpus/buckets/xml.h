#pragma once

// Enough of XML for the replies of S3, whose elements do not nest within their own kind.

#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// What each <tag> holds, as it is written.
std::vector<std::string_view> xml_elements(std::string_view xml, std::string_view tag);

// The text of the first <tag>; empty if there is none.
std::string xml_text(std::string_view xml, std::string_view tag);

}  // namespace headrace
