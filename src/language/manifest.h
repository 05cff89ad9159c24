// Every tensor that a loader wants of one type of model, and the forms in which a quantised one is
// stored. docs/contracts.md describes the files that these come from.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "language/contract.h"
#include "language/name_pattern.h"

namespace kvcontract {

// "model.layers.{layer}.mlp.experts.{expert}.w1.weight"
struct IndexedName {
  std::vector<std::string> texts;  // before each index, and after the last
  std::vector<std::string> indices;

  // Puts the name with these values of its indices in `name`.
  void spell(std::span<const std::int64_t> numbers, std::string& name) const;
  std::string with_zeros() const;
  // What the layer's number follows. Empty if it has none, or another index comes first.
  std::string layer_prefix() const;
};

struct ManifestTensor {
  IndexedName name;
  std::optional<Expression> shape;  // a list of sizes, or several of which any fits
  std::optional<Expression> when;
  std::optional<Expression> optional;
  bool linear = false;
  std::vector<std::string> dtypes;  // of a quantised matrix's piece; any fits if there are none
};

// A part as one manifest uses it, with its local names replaced by their values.
struct ManifestPart {
  std::vector<Expression> conditions;
  ByName<Expression> counts;  // of each index but `layer`
  std::vector<ManifestTensor> tensors;
  std::vector<std::string> keys;  // that the loader requires
  bool is_head = false;
  bool is_in_layers = false;
};

struct Manifest {
  std::string name;
  std::vector<std::string> classes;
  std::string optional_prefix;
  std::optional<Expression> covers;
  ByName<Lazy<Expression>> definitions;
  std::vector<ManifestPart> parts;
  std::vector<std::pair<NamePattern, std::string>> renames;
  std::vector<NamePattern> ignored;
  std::vector<std::pair<std::string, NamePattern>> uncompared;  // with what it is called
};

// How one method stores a matrix. Its shapes see the matrix's `shape`, `rows` and `columns`.
struct StorageMethod {
  std::string name;
  Expression when;
  std::string replaces;  // the end of the matrix's name, for which each tensor's name stands
  std::size_t rank = 2;
  bool takes_any_matrix = false;  // and not only those of linear layers
  // From `module`, the `settings` that the shapes see. Where it is empty, the method is not used.
  std::optional<Expression> settings;
  std::optional<Expression> skips;         // the modules left plain; with none, any may be
  std::optional<Expression> every_linear;  // whether all that it does not skip is quantised
  std::vector<ManifestTensor> tensors;     // the first holds the values

  // The first required tensor that a plain matrix does not have.
  const std::string& sign() const;
};

// What holds for all the manifests of a dialect.
struct Storage {
  ByName<Lazy<Expression>> definitions;  // `is_quantised` is among them
  std::vector<NamePattern> ignored;
  std::vector<std::string> beside_weights;  // last words that any module with a `weight` may have
  // Checkpoints that no manifest describes, each with the reason.
  std::vector<std::pair<std::string, Expression>> exclusions;
  std::vector<StorageMethod> methods;
  // The dtypes that plain tensors of such names may have.
  std::vector<std::pair<NamePattern, std::vector<std::string>>> dtypes;
};

}  // namespace kvcontract
