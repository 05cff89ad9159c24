#pragma once

#include <functional>
#include <map>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "language/contract.h"
#include "language/evaluation.h"

namespace kvcontract {

// A name that only one expression sees, such as the variable of a comprehension.
struct Local {
  std::string_view name;
  Value value;
  const Local* outer = nullptr;
  mutable bool was_read = false;
};

// Gives the names of a contract their values. Each is computed when first needed, and again only
// for another value of an index that it used, or when a name that it read is given another.
//
// A value that an operator cannot take is an InputError: at the user's key if it came from one.
class Scope {
 public:
  Scope(Evaluation& evaluation, const Contract& contract)
      : evaluation_(evaluation), contract_(contract) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  virtual ~Scope() = default;

  Evaluation& evaluation() const { return evaluation_; }
  const Contract& contract() const { return contract_; }

  Value get(std::string_view name);
  Value evaluate(const Expression& expression, const Local* locals = nullptr);
  // Empty if it cannot be told. No condition holds always.
  std::optional<bool> holds(const std::optional<Expression>& condition,
                            const Local* locals = nullptr);
  std::string render(const Template& text);

  // Puts `value` in place of whatever the name had; an absent value undoes that. It must not be
  // called while a Supposing lives.
  void assume(const std::string& name, const Value& value);
  // Whatever is being computed then depends on all assumptions, and on the lack of others.
  const Value::Map& assumed();

  class Supposing;

  Value range_of(std::string_view index);
  // See Evaluation::for_each_case. The indices have this contract's ranges.
  void for_each_case(const std::function<void()>& visit);
  // Calls `visit` once, with these values of indices and the first value of any other.
  void in_case(const Value::Map& indices, const std::function<void()>& visit);

 protected:
  virtual Value compute(std::string_view name);
  bool computes_quantity() const { return computing_.back().first->is_quantity; }
  virtual Value read_key(std::string_view name);

 private:
  struct Result {
    Value value;
    Trace trace;
  };
  // Results that used the same indices, by the values of those.
  struct Memo {
    std::vector<std::string> indices;
    std::map<std::vector<std::int64_t>, Result> results;
  };

  struct Memos {
    std::optional<Result> constant;  // it used no index
    std::vector<Memo> indexed;
  };
  // All that is known of one name.
  struct Slot {
    explicit Slot(std::pmr::memory_resource* memory) : readers(memory) {}

    std::string_view name;
    bool is_index = false;
    bool is_quantity = false;
    Memos memos;
    std::pmr::vector<Slot*> readers;  // every name that has ever been computed from it
    std::uint64_t last_forgetting = 0;
  };
  using Forgotten = std::vector<std::pair<Slot*, Memos>>;

  Slot& slot_of(std::string_view name);
  void note_reading(Slot& slot);
  const Result* recall(const Memos& memos);
  // The memos that depend on the name are moved to `forgotten`, or dropped if that is null.
  void set_assumed(const std::string& name, const Value& value, Forgotten* forgotten = nullptr);
  void forget(Slot& slot, Forgotten* forgotten);
  Result compute_traced(Slot& slot);
  // Into `index_values_`. Returns false unless each is an integer.
  bool read_indices(const std::vector<std::string>& indices);
  Value work_out(Slot& slot);
  Value index(std::string_view name);
  void spend(std::int64_t steps, const Expression& expression);
  void pay_for_walking(const Value& value, const Expression& expression);
  Value walked(Value value, const Expression& expression);  // pays, and returns it
  Value compound(const Expression& expression, const Local* locals);
  Value apply(const Expression& expression, std::span<const Value> arguments);
  Value call(const Expression& expression, const Local* locals);
  Value comprehend(const Expression& expression, const Local* locals);
  Value logical(const Expression& expression, const Local* locals);

  Evaluation& evaluation_;
  const Contract& contract_;
  Value::Map assumed_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string_view, Slot> slots_{&memory_};
  Slot assumptions_{&memory_};  // its readers have called assumed()
  std::uint64_t forgetting_count_ = 0;
  int supposing_count_ = 0;
  std::vector<std::int64_t> index_values_;  // only so that each look-up need not allocate it
  // With how many indices were bound: under another binding, a name is not its own definition.
  std::vector<std::pair<Slot*, std::size_t>> computing_;
  int depth_ = 0;
  std::int64_t steps_ = 0;  // since the depth was 0
  std::int64_t memo_values_ = 0;
};

// Assumes values while it lives. What was worked out before is then good again.
class Scope::Supposing {
 public:
  Supposing(Scope& scope, const Value::Map& values);
  Supposing(Scope& scope, const std::string& name, const Value& value)
      : Supposing(scope, Value::Map{{name, value}}) {}
  Supposing(const Supposing&) = delete;
  Supposing& operator=(const Supposing&) = delete;
  ~Supposing();

 private:
  Scope& scope_;
  Value::Map assumed_before_;  // of the same names
  Forgotten forgotten_;
};

}  // namespace kvcontract
