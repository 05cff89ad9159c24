// A document's tensors, under the names that a manifest has for them. It depends on no size, so it
// is made once, however many changes of keys are tried.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/report.h"
#include "language/manifest_scope.h"
#include "language/recognition.h"
#include "resolve/name_index.h"
#include "resolve/stored_weights.h"

namespace kvcontract {

// With `{}` for each number between dots.
std::string without_numbers(std::string_view name);
// With `#` for each run of digits, so that a name in a manifest and a stored one are equal.
std::string without_digits(std::string_view name);
// Up to the last dot.
std::string_view module_of(std::string_view name);

// Text in stored names that no loader takes, such as `_orig_mod.`, and what belongs there.
struct Misnaming {
  std::string stored;
  std::string meant;
  bool is_prefix = false;
};

struct StoredTensor {
  const Weight* weight = nullptr;
  std::string_view name;  // as the manifest would spell it
  Size layer;
  const Misnaming* misnaming = nullptr;  // that was undone to give `name`
  bool is_listed = false;                // the manifest has it, for some values of the keys
  bool is_passed_over = false;           // by the loader; false may mean that it was not asked
  // Empty unless it is a companion: in a module of the manifest's and not listed, as scales are.
  std::string_view module;
};

class Checkpoint : public StoredNames {
 public:
  Checkpoint(const Manifest& of, const Storage& stored_as, const Document& document);

  const Value& patterns() const override { return patterns_; }
  Value names_in(std::int64_t layer) const override;

  const StoredTensor* find(std::string_view name) const;
  const std::vector<const StoredTensor*>& companions_in(std::string_view module) const;
  // Whether `ignored`, `beside_weights` or `uncompared` accounts for it.
  bool passes_over(const StoredTensor& tensor) const;
  bool has_match(const NamePattern& pattern) const;
  // Whether most of the tensors that a loader would look at are this manifest's.
  bool is_recognised() const { return own_count_ > stranger_count_; }

  const Manifest& manifest;  // these two are the library's
  const Storage& storage;
  std::vector<StoredTensor> tensors;
  std::map<Size, std::vector<const StoredTensor*>> by_layer;  // the empty one is for all others

 private:
  // How far a name is from one of the manifest's: 0 if it is one, else the count of its words that
  // follow a module of the manifest's. Empty if there is no such module.
  using Distance = std::optional<std::size_t>;
  struct Spelling {
    std::string name;
    Distance distance;
  };

  void list_names();
  Distance distance_of(std::string_view name) const;
  Spelling respelt(std::string name, bool may_drop_prefix = true) const;
  bool matches(const NamePattern& pattern, const StoredTensor& tensor) const;
  std::optional<Misnaming> misnaming_of(std::string_view name, bool is_in_a_module) const;
  void undo_misnamings(std::vector<Distance>& distances);
  void arrange(const std::vector<Distance>& distances);

  // Of the manifest, without digits.
  std::unordered_set<std::string> listed_names_;
  std::unordered_set<std::string> listed_modules_;
  std::vector<std::string> listed_prefixes_;
  std::vector<std::string> layer_prefixes_;

  std::deque<std::string> new_names_;
  std::deque<Misnaming> misnamings_;
  NameIndex<StoredTensor> by_name_;
  // By module, once it is asked for: a sound export of a known form has no need of it.
  mutable std::unordered_map<std::string_view, std::vector<const StoredTensor*>> companions_;
  Value patterns_;
  std::size_t own_count_ = 0;
  std::size_t stranger_count_ = 0;
};

// The model's manifest, with nothing stored. Null if none covers its config.
std::shared_ptr<const Checkpoint> empty_checkpoint(const Library& library,
                                                   const RecognisedModel& model);

// Arranges the weights by the model's manifest, or else by its family's names, which leaves most of
// them uncompared and so keeps `report` from passing. Empty if they are not that model's.
std::optional<StoredWeights> arrange_checkpoint(const Library& library,
                                                const RecognisedModel& model,
                                                const Document& document, Report& report);

}  // namespace kvcontract
