#pragma once

#include <cstdint>
#include <string>

#include "language/family_scope.h"
#include "language/manifest.h"

namespace kvcontract {

// What a manifest's expressions see of a checkpoint. Each map is from names to shapes.
class StoredNames {
 public:
  StoredNames() = default;
  StoredNames(const StoredNames&) = delete;
  StoredNames& operator=(const StoredNames&) = delete;
  virtual ~StoredNames() = default;

  virtual const Value& patterns() const = 0;             // with `{}` for each number
  virtual Value names_in(std::int64_t layer) const = 0;  // from after the layer's number
};

// A manifest's definitions, over those of the text model's family.
class ManifestScope : public Scope {
 public:
  ManifestScope(FamilyScope& family, const Manifest& manifest, const Storage& storage,
                const StoredNames& stored)
      : Scope(family.evaluation(), family.contract()),
        family_(family),
        manifest_(manifest),
        storage_(storage),
        stored_(stored) {}

 protected:
  Value compute(std::string_view name) override {
    if (name == "stored") return stored_.patterns();
    if (name == "stored_in_layer") {
      const Size layer = whole_number(get("layer"));
      return layer ? stored_.names_in(*layer) : Value::unknown();
    }
    for (const auto* definitions : {&manifest_.definitions, &storage_.definitions}) {
      const auto found = definitions->find(name);
      if (found != definitions->end()) return evaluate(found->second);
    }
    return family_.get(name);
  }

  Value read_key(std::string_view name) override {
    return family_.evaluate({.kind = Expression::Kind::key, .name = name});
  }

 private:
  FamilyScope& family_;
  const Manifest& manifest_;
  const Storage& storage_;
  const StoredNames& stored_;
};

}  // namespace kvcontract
