// What a runtime's flags mean to its contract. Each is modelled, inert, or stops a pass.
#pragma once

#include <string>
#include <vector>

#include "core/report.h"
#include "readers/shell_words.h"
#include "resolve/flag_syntax.h"

namespace kvcontract {

struct RuntimeFlags {
  Value values = Value::Map{};  // by each flag's name in the contract
  Value model_overrides;        // a map of keys that replace the model's, or absent
  Value model;                  // the path or id that names the model, or absent
  Unknown unknown_model;        // in that name
  std::string revision;         // of that model
  std::vector<Finding> findings;
  std::vector<Unchecked> unchecked;
  std::vector<std::string> modelled_words;  // of the launch line; no secret is among them
};

// `files` hold flags as the keys of maps. Throws InputError for words that cannot be read at all.
RuntimeFlags read_runtime_flags(const FlagSyntax& syntax, const std::vector<Word>& words,
                                const std::vector<Value>& files);

// Whether the contract models the flag, under this or another of its names.
bool is_modelled(const FlagSyntax& syntax, const std::string& flag);

// Whether most of a file's keys are flags, or nearly so. A trainer's settings share only a few.
bool is_mostly_flags(const FlagSyntax& syntax, const Value& keys);

}  // namespace kvcontract
