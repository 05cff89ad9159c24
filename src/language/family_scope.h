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

  // Needs nothing to be missing.
  Model model();

 protected:
  Value compute(std::string_view name) override;
  Value read_key(const std::string& name) override;

 private:
  std::optional<Missing> find_missing();
  Layer layer();

  const RecognisedModel& file_;
  Value settings_;
  std::optional<std::optional<Missing>> missing_;  // once it has been looked for
};

}  // namespace kvcontract
