#pragma once

#include <string>

namespace kvcontract {

// Follows links. A regular file is replaced only once its new text is all written, and keeps its
// permissions; a device or a pipe is written to. Throws InputError if that fails.
void replace_file(const std::string& path, const std::string& text);

}  // namespace kvcontract
