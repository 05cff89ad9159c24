// The cases that a run may try.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/value.h"
#include "properties/cases/case.h"
#include "properties/cases/layouts.h"

namespace kvcontract {

// What a kernel need not support. A feature that is on appears in some of the cases.
enum class Feature {
  window,
  softcap,
  alibi,
  sinks,
  empty_sequences,
  strided,
  invalid,
  huge_pool,
  shared_prefix,
  nan_poison,
  latent,
  token_scales,
  mixed_precision,
  log_sum_exp,
  any_layout,
};
inline constexpr std::string_view feature_names[] = {
    "window",  "softcap",      "alibi",           "sinks",         "empty-sequences",
    "strided", "invalid",      "huge-pool",       "shared-prefix", "nan-poison",
    "latent",  "token-scales", "mixed-precision", "log-sum-exp",   "any-layout"};

std::set<Feature> features_of(const Case& test);

// The values that some of a case's fields may take, by name. `seq_len` and `batch_size` count too.
using Allowed = std::map<std::string, std::vector<std::int64_t>, std::less<>>;

struct Space {
  Allowed fixed;
  // A model's kinds of layer. A case is of one kind, which fixes what `fixed` does not.
  std::vector<Allowed> layer_kinds = {{}};
  std::set<Feature> features = {Feature::shared_prefix, Feature::nan_poison};
  LayoutSource layouts = any_layout;
  bool paged = true;  // else each sequence has one block, and they are in order
  std::int64_t longest_sequence = 1 << 17;
  // About the multiply-adds of the larger of the usual cases. It gives way where fixed sizes need
  // more, and the occasional large case takes a multiple of it.
  double usual_work = 0x1p19;

  bool has(Feature feature) const { return features.contains(feature); }
  // Null where the field is free.
  const std::vector<std::int64_t>* allowed(std::string_view name, const Allowed& layer_kind) const;

  // fix("key_length", {128, 576}), fix("cache_dtype", {"f16"}), fix("operation", {"decode"}).
  // Throws InputError, at the value's origin, for what no case can have.
  Space& fix(std::string_view name, const std::vector<Value>& values);
};

// Every feature but huge pools, which an implementation that copies its cache cannot afford.
Space space_with_every_feature();

// Each word is a list with commas, or "all". Throws InputError, at the flag, for another name.
std::set<Feature> named_features(const std::vector<std::string>& words, std::string_view flag);

// About the multiply-adds that one run of the case takes, with its preparation.
double work_of(const Case& test);

// Why the case cannot be run: it is malformed, too large, or against the contract. Else empty.
std::string why_unrunnable(const Case& test, const LayoutSource& layouts);

// Whether the case keeps to what the space fixes.
bool keeps_to(const Space& space, const Case& test);

}  // namespace kvcontract
