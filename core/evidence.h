// What readers find in files. Nothing here knows a model family or a runtime.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/origin.h"
#include "core/shape.h"
#include "core/value.h"

namespace kvcontract {

// A stored tensor, of which only the description is read.
struct Weight {
  std::string name;
  Shape shape;
  std::string dtype;  // empty if the file does not say, or names a type that we do not know
  Origin origin;
};

// An argument or result of a function.
struct Operand {
  std::optional<Shape> shape;  // empty where the file does not show it
  std::string dtype;
  Origin origin;
  bool is_mutable = false;
  // For each dynamic axis, a number that it is declared to be a multiple of. May be empty.
  Shape multiples;
  Origin multiples_origin;
  // The first reshape that splits its axes.
  std::optional<Shape> view;
  Origin view_origin;
};

struct Signature {
  std::string name;
  Origin origin;
  std::vector<Operand> arguments;
  std::vector<Operand> results;
};

// One file.
struct Document {
  std::string path;
  std::string format;  // "json", "gguf", "irpa", "mlir" or "safetensors"
  Value keys;          // a map; a dotted key of a flat format is nested
  std::vector<Weight> weights;
  std::vector<Signature> signatures;  // public functions only

  std::uint64_t file_bytes = 0;
  std::uint64_t data_end = 0;  // where the last weight ends: past file_bytes if the file was cut
};

}  // namespace kvcontract
