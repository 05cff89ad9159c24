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
  std::string dtype;  // the file's spelling if we have none; empty for an unknown GGUF type
  Origin origin;
};

// An argument or result of a function.
struct Operand {
  std::optional<Shape> shape;  // empty where the file does not show it
  std::string dtype;
  Origin origin;
  // For each dynamic axis, a number that it is declared to be a multiple of. May be empty.
  Shape multiples;
  Origin multiples_origin;
  // The finest reshape that splits its last axis.
  std::optional<Shape> view;
  Origin view_origin;
  std::string name;  // empty where operands go by position
};

struct Signature {
  std::string name;
  Origin origin;
  std::vector<Operand> arguments;
  std::vector<Operand> results;
};

// A file that ends before its weights do.
struct CutFile {
  std::string path;
  std::uint64_t file_bytes = 0;
  std::uint64_t needed_bytes = 0;
};

// One file, or the parts of one that was split.
struct Document {
  std::string path;
  std::string format;  // "json", "yaml", "gguf", "irpa", "mlir", "onnx" or "safetensors"
  bool named = true;   // by the user, and not merely found in a folder
  Value keys;          // a map; the dotted keys of a flat format are nested
  std::vector<Weight> weights;
  std::vector<Signature> signatures;  // public functions only

  // File names, each with the origin that lists it. Once the parts are gathered, the missing ones.
  std::vector<Value> other_parts;
  std::vector<CutFile> cut_files;
};

}  // namespace kvcontract
