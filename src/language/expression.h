// The expression language of contracts. docs/contracts.md describes it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/value.h"

namespace kvcontract {

struct Function;

struct Expression {
  enum class Kind : std::uint8_t {
    literal,        // value
    name,           // name
    key,            // .name
    member,         // operands: container, key
    call,           // function(operands), which an operator is too
    list,           // operands; and the value, if they are all constant
    map,            // the same, as key, value, key, value...
    comprehension,  // operands: item, range, condition. Over `name`; a null range is the index's.
    conditional,    // operands: then, condition, otherwise
    conjunction,
    disjunction,
    fallback,   // a ?? b
    per_layer,  // operands: a list with an entry for each layer, or one value for all
  };

  // A check walks thousands of these, so they are kept small.
  Kind kind = Kind::literal;
  std::uint16_t first_byte = 0;  // in `source`
  std::uint16_t end_byte = 0;
  Value value;
  std::vector<Expression> operands;
  const Function* function = nullptr;
  std::string_view name;  // within `source`, or else `value`
  Value source;           // the text that it was parsed from

  std::string_view text() const;
  Origin origin() const;
};

// Text with expressions in braces, as literals and expressions in turn.
using Template = std::vector<Expression>;

// These parse the text in `source`, and throw InputError at the place of a mistake.
Expression parse_expression(const Value& source, std::size_t first_byte = 0);
Template parse_template(const Value& source);

// A text that is parsed when it is first used, as a run needs few of a contract's. Checking a
// contract uses them all.
template <class Tree>
class Lazy {
 public:
  Lazy() = default;
  Lazy(Tree tree) : tree_(std::make_shared<const Tree>(std::move(tree))) {}
  explicit Lazy(Value source) : source_(std::move(source)) {}

  const Tree& operator*() const {
    if (!tree_) tree_ = std::make_shared<const Tree>(parsed());
    return *tree_;
  }
  const Tree* operator->() const { return &**this; }
  operator const Tree&() const { return **this; }

 private:
  Tree parsed() const {
    if (source_.is(Value::Type::absent)) return {};
    if constexpr (std::is_same_v<Tree, Template>) {
      return parse_template(source_);
    } else {
      return parse_expression(source_);
    }
  }

  Value source_;
  mutable std::shared_ptr<const Tree> tree_;
};

// The place of some bytes of a string, as nearly as its quoting lets us tell.
Origin origin_within(const Value& source, std::size_t first_byte, std::size_t byte_count);

}  // namespace kvcontract
