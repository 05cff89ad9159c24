#pragma once

#include <cstddef>

namespace kvcontract {

// Gives the bytes to the reader of that format. Aborts unless the result is a document or an
// InputError, and every origin in it lies within the bytes.
void fuzz_reader(const char* format, const char* bytes, std::size_t byte_count);

}  // namespace kvcontract
