#include "language/manifest.h"

#include <algorithm>

namespace kvcontract {

void IndexedName::spell(std::span<const std::int64_t> numbers, std::string& name) const {
  name = texts[0];
  for (std::size_t index = 0; index < numbers.size(); ++index)
    name.append(std::to_string(numbers[index])).append(texts[index + 1]);
}

std::string IndexedName::with_zeros() const {
  std::string name;
  spell(std::vector<std::int64_t>(indices.size(), 0), name);
  return name;
}

std::string IndexedName::layer_prefix() const {
  return !indices.empty() && indices[0] == "layer" ? texts[0] : "";
}

const std::string& StorageMethod::sign() const {
  const auto found = std::ranges::find_if(tensors, [&](const ManifestTensor& tensor) {
    return !tensor.when && !tensor.optional && tensor.name.texts[0] != replaces;
  });
  return (found != tensors.end() ? *found : tensors[0]).name.texts[0];
}

}  // namespace kvcontract
