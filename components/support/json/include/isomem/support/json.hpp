// Writing JSON with Boost.JSON. Link isomem::json to use it.
#pragma once

#include <boost/json/value.hpp>
#include <string>

namespace isomem::support {

// Serializes `value` as ASCII on one line. Its strings may hold any bytes: each byte that is not
// valid UTF-8 becomes U+FFFD. '<' is escaped, so the text cannot end an HTML script element.
std::string json_text(const boost::json::value& value);

}  // namespace isomem::support
