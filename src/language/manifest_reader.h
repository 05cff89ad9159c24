// Finds and reads manifests, among the user's files and then the built-in ones. Each function
// throws InputError at the place of a mistake.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "language/library.h"
#include "language/manifest.h"

namespace kvcontract {

// The manifests of one dialect. Each thing is read when it is first asked for.
class Manifests {
 public:
  Manifests(const Library& library, const std::string& dialect);

  // Null if that type of model has none.
  const Manifest* find(const std::string& model_type);
  const Storage& storage();
  // With only its definitions, which is all that a model needs whose weights are not here.
  const Storage& bare_storage();

  // The types that have one.
  std::vector<std::string> names() const;

  // The top tables of the files.
  struct Files {
    std::vector<Value> all;
    std::size_t users_count = 0;  // those come first
  };
  const Files& files() const { return files_; }

 private:
  Files files_;
  ByName<std::optional<Manifest>> by_type_;
  std::optional<Storage> storage_;
  std::optional<Storage> bare_storage_;
};

// Refuses a name that neither the manifest nor the family of the text model defines.
void check_names(const Manifest& manifest, const Storage& storage, const Contract& family);

// Reads all that a file holds. A wrapper may hold any text model, so any family's names pass here.
void check_manifest_file(const Library& library, const Value& file);

}  // namespace kvcontract
