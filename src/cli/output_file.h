#pragma once

#include <optional>
#include <string>

namespace kvcontract {

// The descriptor of standard output or error, if that is the file. A link to /dev/stdout may end at
// a job's log, which must be added to and not replaced.
std::optional<int> standard_stream_of(const std::string& path);

// Follows links. A regular file is replaced only once its new text is all written, and keeps its
// permissions; a device or a pipe is written to. Throws InputError if that fails.
void replace_file(const std::string& path, const std::string& text);

}  // namespace kvcontract
