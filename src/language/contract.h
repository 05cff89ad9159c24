// A model family, or one release of a runtime, with all that it extends merged in.
// docs/contracts.md describes the files that these come from.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/finding.h"
#include "language/axes.h"
#include "language/command_line_rules.h"
#include "language/expression.h"
#include "language/stores.h"

namespace kvcontract {

template <class Item>
using ByName = std::map<std::string, Item, NameOrder>;

// A quantity that the contract adds to the shared ones, or says more about.
struct DeclaredQuantity {
  std::string about;
  Value::List values;  // those worth proposing; for an added quantity, the only ones to `--set`
  std::optional<Expression> also_described;  // whether the rules cover a value that is not listed
  std::string flag;                          // by which a fix names it
};

struct Axis {
  std::optional<Expression> size;  // empty for an axis that may have any size
  std::string unit;
  std::string role;     // which axis of a cache it is to the kernels
  bool padded = false;  // a stored weight may be longer
};

struct Tensor {
  std::string name;
  std::vector<Form> forms;   // the first whose condition holds; with none, it does not exist
  std::vector<Form> orders;  // in memory, where that is not the order of the shape
  std::optional<Expression> dtype;
  std::optional<Expression> bytes;
  std::string noun;  // "cache pages", for messages
};

// How a quantised matrix is stored. Its expressions see `stored.shape` and `stored.dtype`.
struct Packing {
  std::string name;
  std::string suffix;
  std::string shard_suffix;  // that a shard's number follows; empty if it is always whole
  std::optional<Expression> when;
  Expression unpacked;  // the matrix's shape, or a list of just its element count
};

// What the user is told when something is broken.
struct Advice {
  Severity severity = Severity::error;
  Lazy<Template> message;
  Lazy<Template> asserted;  // what the runtime says, if it checks; empty if it merely relies on it
  std::vector<Template> symptoms;  // what a library says when the runtime has not checked
  Lazy<Template> fix;
  std::string about;
  std::string help;
  std::string source;
  bool is_of_memory = false;
};

struct Rule {
  std::string id;
  std::optional<Expression> when;
  // One of these must hold. A plain rule has one, with no name.
  std::vector<std::pair<std::string, Lazy<Expression>>> alternatives;
  std::vector<std::string> blames;    // if empty, the quantities that it read
  ByName<Lazy<Expression>> proposes;  // for a quantity, the list of values to try
  // It checks a key that is computed from others, and so must follow when one of those is mended.
  bool derived = false;
  Advice advice;
  // Its examples, as they are written. False if they were written for another condition.
  Value fails;
  Value passes;
};

// A file that the contract recognises. Its expressions see the file's keys as `.key`.
struct FileKind {
  std::string name;
  std::string format;
  Expression match;
  std::optional<Expression> release;
  std::optional<Expression> models;  // that it names, by path or by a name in the runtime's store
  ByName<Lazy<Expression>> reads;    // the value that the runtime takes for each quantity
  // It shows what was built, so its reads only fill in what nothing else states.
  bool observed = false;
  bool holds_flags = false;  // its keys are flags, which those of the command line beat
  std::string flag;          // that gives the runtime its path; may be empty
};

// A flag of the runtime's own command line, or one of its environment variables.
struct Flag {
  enum class Takes { value, nothing, json, assignment };
  std::string name;
  std::vector<std::string> aliases;
  std::vector<std::string> elsewhere;  // what other runtimes call it
  Takes takes = Takes::value;
  bool overrides_model = false;      // its keys replace those of the model's file
  std::vector<std::string> members;  // of its JSON that are modelled; if empty, all are
  bool adds_up = false;              // its value is the list of all the items that it is given
  bool only_spelt_out = false;       // the runtime passes over `--name=VALUE` and abbreviations
  std::string refused_as;            // the rule id of a value that the parser refuses
  // It is modelled only for these words, or within these bounds.
  std::optional<std::vector<std::string>> only;
  Value least, most;
  Value if_unknown;  // stands for a value that a launch file does not tell, such as an address
};

// "cache for rank if paged", or "key_cache as key_name"
struct OperandUse {
  std::string tensor;
  std::string index;  // it is repeated for each value of this, if there is one
  std::optional<Expression> when;
  std::string named_by;  // the definition that gives its name; empty if it goes by position
};

// The functions named `prefix` and then each value of `each`, with `quantity` set to that value.
// With no quantity, every function.
struct EntryPoint {
  std::string prefix;
  std::string quantity;
  Expression each;
  std::vector<OperandUse> arguments;
  std::vector<OperandUse> results;
};

// The axis that an operation is meant to act on, beside what the runtime's code does.
struct OperationTarget {
  std::string tensor;
  std::string axis;
  std::int64_t position = 0;
  std::optional<std::int64_t> rank;  // how many axes the code indexes
};

// A lossy code for a row's entries. Its expressions see `entry`, the row's `largest` magnitude, and
// then what was `stored`.
struct RoundTrip {
  Expression stored;
  Expression restored;
  Expression within;  // how far an entry may move
};

struct CacheOperation {
  std::string name;
  std::optional<Expression> when;
  std::vector<OperationTarget> targets;
  std::optional<RoundTrip> round_trip;
  Advice advice;
};

// What a server runs with beside its model. docs/contracts.md describes each key.
struct DraftMember {
  Expression path;
  std::optional<Expression> has_manifest;
  ByName<Lazy<Expression>> takes;  // from the target's scope
  ByName<Lazy<Expression>> gives;  // from the draft's
  std::vector<std::string> kept_rules;
};
struct AdapterMembers {
  std::optional<Expression> paths;
};
struct PeerMembers {
  Expression side;
  ByName<Lazy<Expression>> gives;
};

// Lists keep the order of the files.
struct Contract {
  std::string name;
  std::string release;
  std::string about;

  ByName<Lazy<Expression>> definitions;  // a runtime's quantities have their defaults here
  ByName<Expression> indices;
  ByName<DeclaredQuantity> quantities;
  ByName<Axis> axes;
  std::vector<Rule> rules;
  std::vector<FileKind> files;
  Value example_base;  // the values that the examples of its rules start from

  std::vector<std::string> layer_prefixes;
  std::vector<Tensor> layer_weights;  // named from within a layer
  std::vector<Tensor> outer_weights;  // named from the layers' parent
  std::vector<Packing> packings;

  // Of a runtime.
  std::vector<Tensor> tensors;
  std::vector<Tensor> operands;
  std::vector<EntryPoint> entry_points;
  std::vector<CacheOperation> operations;
  std::vector<Flag> flags;
  CommandLineRules command_line;
  std::optional<DraftMember> draft;
  std::optional<AdapterMembers> adapters;
  std::optional<PeerMembers> peers;

  // Of a family.
  std::vector<DeclaredStore> stores;
  Value::Map defaults;                // for keys that a file omits
  std::optional<Expression> section;  // where in the file its keys are
  std::optional<Expression> wraps;    // the section that holds a model of another family
  std::string inner_family;           // that model's family, if it names none

  bool is_quantity(std::string_view quantity) const;
  std::vector<std::string> quantity_names() const;  // the shared ones, and then its own
  std::vector<std::string> supplied_names() const;  // of a runtime, that the deployment gives
  const Tensor* find_tensor(std::string_view tensor) const;  // an operand too
  const FileKind* find_file(std::string_view file) const;
  const Value::List& declared_values(std::string_view quantity) const;  // empty if it lists none
};

}  // namespace kvcontract
