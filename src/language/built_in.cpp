#include "language/built_in.h"

#include <algorithm>
#include <mutex>

#include "language/contract.h"
#include "readers/packed_toml.h"

namespace kvcontract {

Value built_in_keys(std::string_view path) {
  static ByName<Value> unpacked;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const auto file_in = [&](std::span<const EmbeddedFile> files) {
    return *std::ranges::find(files, path, &EmbeddedFile::path);
  };
  Value& keys = unpacked[std::string(path)];
  if (!keys.is_known()) {
    const EmbeddedFile source = file_in(built_in_contracts());
    keys = unpack_toml(file_in(packed_contracts()).text, source.text, source.path);
  }
  return keys;
}

}  // namespace kvcontract
