// What a kernel says that it accepts, so that cases are made for it and not declined by it:
//
//   key_length=64,128 value_length=key_length block_size=16..256/16 features=window,softcap
//
// docs/kernel-interface.md lists the names.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/origin.h"
#include "properties/cases/case.h"
#include "properties/cases/features.h"

namespace kvcontract {

// The numbers of a list; or without one, the multiples in a range.
struct Accepted {
  std::vector<std::int64_t> values;  // ascending
  std::int64_t least = 1;            // these two are multiples too
  std::int64_t most = 1;
  std::int64_t multiple = 1;
  std::string text;  // as it was declared

  bool has(std::int64_t number) const;
  // The least that is `number` or more, or else the greatest.
  std::int64_t nearest(std::int64_t number) const;
};

struct Declaration {
  // By the name of a case's field, or seq_len, query_len, batch_size or group_size. Each says what
  // the number may be where it is not 0, so `sliding_window` leaves cases without a window.
  std::map<std::string, Accepted, std::less<>> sizes;
  bool same_lengths = false;   // value_length=key_length
  bool whole_prompts = false;  // query_len=seq_len
  // Fields that are chosen by name, such as cache_dtype, each with its values.
  std::map<std::string, std::vector<std::int64_t>, std::less<>> choices;
  std::optional<std::set<Feature>> features;  // if it lists them
  std::set<Feature> without;

  const Accepted* find(std::string_view name) const;
  // What of the case it does not accept; empty if nothing.
  std::string objection_to(const Case& test) const;
  // Whether it takes the calls into which a property cuts a sequence.
  bool takes_pieces() const;
};

// Throws InputError, at `origin`, for what is no declaration.
Declaration parse_declaration(std::string_view text, const Origin& origin);

}  // namespace kvcontract
