// Comparing is apart from reporting: one mistake breaks many comparisons, and is one finding.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/evidence.h"
#include "core/report.h"
#include "language/contract.h"
#include "language/evaluation.h"

namespace kvcontract {

struct Mismatch {
  Finding finding;  // what to say if nothing explains it
  Value computed;   // what the keys give
  Value found;      // what it had to be
  Trace trace;
  Value::Map indices;

  // Where the runtime's tensor was found with another shape.
  const Tensor* tensor = nullptr;
  Shape found_shape;
  const Rule* rule = nullptr;
};

struct Comparison {
  // In order of importance. The first three compare keys with evidence that can prove them wrong.
  enum class Kind { operand, weight, statement, observation, runtime_rule, model_rule, other };

  Kind kind = Kind::other;
  Compared what;
  std::string part;  // tells apart the layers and operands of one subject
  Size axis;         // of a shape
  Product product;   // the computed size, if it is one
  std::optional<Mismatch> mismatch;

  std::string id() const {
    return what.rule + '\n' + what.subject + '\n' + part +
           (axis ? '/' + std::to_string(*axis) : "");
  }
  bool tests_keys() const { return kind <= Kind::statement; }
};

struct Comparisons {
  std::vector<Comparison> all;
  std::vector<Unchecked> unchecked;
  bool has_model = true;
  Value::Map learnt;  // unknown quantities that a shape implies; with them, more can be compared

  void add(Comparison::Kind kind, Compared what, std::optional<Mismatch> mismatch = {}) {
    all.push_back({.kind = kind, .what = std::move(what), .mismatch = std::move(mismatch)});
  }
  // Lists a subject as undecided, and names the quantities in `trace` that would decide it. It
  // stops a pass unless it waits for something that was not given: a setting, or the model.
  void leave_open(const std::string& subject, const Trace& trace);
  // Stops a pass, as no packing gives the shape of this weight of the file at `path`.
  void leave_packed(const std::string& subject, const Weight& weight, const std::string& path);
  std::vector<const Comparison*> mismatches() const;
  std::set<std::string> broken_ids() const;
};

}  // namespace kvcontract
