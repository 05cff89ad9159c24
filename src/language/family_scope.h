#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model.h"
#include "language/recognition.h"
#include "language/scope.h"

namespace kvcontract {

// A family's definitions, applied to one model's file.
class FamilyScope : public Scope {
 public:
  // `settings` is a map from quantities to values that override the file's.
  FamilyScope(Evaluation& evaluation, const RecognisedModel& file, Value settings)
      : Scope(evaluation, *file.family), file_(file), settings_(std::move(settings)) {}

  const RecognisedModel& file() const { return file_; }

  // A quantity as others see it: null at a layer where it does not apply.
  Value quantity(std::string_view name);
  std::optional<LayerKind> layer_kind();

  // What the cache depends on and nothing states.
  struct Missing {
    std::vector<std::string> quantities;
    std::vector<std::string> keys;  // that would have stated the first of them
  };
  const std::optional<Missing>& missing();

  // What the current layer keeps beside its K and V. It is an InputError if the file does not say.
  std::vector<TensorStore> tensor_stores();

  // Needs nothing to be missing, and throws as tensor_stores() does.
  Model model();

 protected:
  Value compute(std::string_view name) override;
  Value read_key(std::string_view name) override;

 private:
  std::optional<Missing> find_missing();
  Layer layer();
  TokenStore token_store(LayerKind kind);
  SharedStore shared_store();
  Value stores_by_name();
  // What `evaluate` gives. If that is empty, an InputError names the keys that it looked for.
  template <class Evaluate>
  auto require_stated(const std::string& what, Evaluate evaluate);

  const RecognisedModel& file_;
  Value settings_;
  std::optional<std::optional<Missing>> missing_;  // once it has been looked for
};

}  // namespace kvcontract
