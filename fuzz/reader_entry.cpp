#include <cstdint>

#include "fuzz/reader.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t byte_count) {
  kvcontract::fuzz_reader(KVCONTRACT_FORMAT, reinterpret_cast<const char*>(bytes), byte_count);
  return 0;
}
