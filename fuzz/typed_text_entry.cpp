#include <cstdint>

#include "fuzz/typed_text.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t byte_count) {
  kvcontract::KVCONTRACT_TARGET({reinterpret_cast<const char*>(bytes), byte_count});
  return 0;
}
