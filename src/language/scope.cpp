#include "language/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>

#include "core/error.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"
#include "language/finally.h"
#include "language/functions.h"
#include "language/limits.h"

namespace kvcontract {
namespace {

// Past this the memos start afresh, so that memory does not grow with the number of cases.
constexpr std::int64_t most_memo_values = 1 << 21;
constexpr std::int64_t memo_overhead_values = 8;

// Adds the values within `value`, or returns false at a limit. Lists share their items, so 60 short
// definitions can hold 2^60 values.
bool count_values(const Value& value, std::int64_t& count, int depth = 0) {
  count += 1 + (value.is(Value::Type::text) ? std::ssize(value.text()) / 16 : 0);
  if (count > limits::made_values || depth > limits::made_nesting) return false;
  const auto add_item = [&](const Value& item) {
    if (item.is_container() || item.is(Value::Type::text))
      return count_values(item, count, depth + 1);
    return ++count <= limits::made_values;
  };
  if (value.is(Value::Type::list)) return std::ranges::all_of(value.list(), add_item);
  return !value.is(Value::Type::map) ||
         std::ranges::all_of(value.map(), add_item, &Value::Map::value_type::second);
}

// Whether the function takes longer for a larger argument.
bool walks(const Function& function, const Value& argument) {
  if (argument.is(Value::Type::map)) return function.walks == Function::Walks::all;
  return function.walks != Function::Walks::none &&
         (argument.is(Value::Type::list) || argument.is(Value::Type::text));
}

const Value* find_local(const Local* locals, std::string_view name) {
  while (locals != nullptr && locals->name != name) locals = locals->outer;
  if (locals == nullptr) return nullptr;
  locals->was_read = true;
  return &locals->value;
}

[[noreturn, gnu::noinline]] void refuse_work(const Expression& expression) {
  throw InputError(expression.origin(), "this takes too much work to evaluate");
}

Origin derived_origin(const Trace& trace, const Contract& contract) {
  std::vector<std::string> keys;
  for (const Key& key : trace.keys) {
    if (!key.stated().is_nothing() && !key.origin().key.empty()) keys.push_back(key.origin().key);
  }
  return {.rule =
              keys.empty() ? "the default of " + contract.name : "derived from " + listed(keys)};
}

}  // namespace

Value Scope::get(std::string_view name) {
  Slot& slot = slot_of(name);
  if (slot.is_index) return index(name);
  note_reading(slot);
  const Result* known = recall(slot.memos);
  if (known == nullptr) return work_out(slot);
  evaluation_.record(known->trace);
  return known->value;
}

Scope::Slot& Scope::slot_of(std::string_view name) {
  if (const auto found = slots_.find(name); found != slots_.end()) return found->second;
  auto* const bytes = static_cast<char*>(memory_.allocate(name.size() + 1, 1));
  const std::string_view kept(bytes, name.copy(bytes, name.size()));
  Slot& slot = slots_.emplace(kept, &memory_).first->second;
  slot.name = kept;
  slot.is_index = contract_.indices.contains(name);
  slot.is_quantity = contract_.is_quantity(name);
  return slot;
}

void Scope::note_reading(Slot& slot) {
  if (computing_.empty()) return;
  Slot* const reader = computing_.back().first;
  if (std::find(slot.readers.rbegin(), slot.readers.rend(), reader) == slot.readers.rend())
    slot.readers.push_back(reader);
}

const Scope::Result* Scope::recall(const Memos& memos) {
  if (memos.constant) return &*memos.constant;
  for (const Memo& memo : memos.indexed) {
    if (!read_indices(memo.indices)) continue;
    const auto found = memo.results.find(index_values_);
    if (found != memo.results.end()) return &found->second;
  }
  return nullptr;
}

Value Scope::work_out(Slot& slot) {
  Result result = compute_traced(slot);
  evaluation_.record(result.trace);
  auto size = memo_overhead_values + 2 * static_cast<std::int64_t>(result.trace.keys.weight());
  if (result.value.origin() == nullptr) count_values(result.value, size);
  if ((memo_values_ += size) > most_memo_values) {
    for (auto& [name, other] : slots_) other.memos = {};
    memo_values_ = size;
  }
  if (result.trace.indices.empty()) return slot.memos.constant.emplace(std::move(result)).value;
  std::vector<Memo>& memos = slot.memos.indexed;
  auto memo = std::ranges::find(memos, result.trace.indices, &Memo::indices);
  if (memo == memos.end()) memo = memos.insert(memo, {.indices = result.trace.indices});
  Value value = result.value;
  if (read_indices(memo->indices)) memo->results.emplace(index_values_, std::move(result));
  return value;
}

Scope::Result Scope::compute_traced(Slot& slot) {
  const std::string_view name = slot.name;
  const std::pair task(&slot, evaluation_.bound_count());
  if (contains(computing_, task)) {
    std::vector<std::string> chain;
    chain.reserve(computing_.size());
    for (const auto& [outer, bound_count] : computing_) chain.emplace_back(outer->name);
    const auto definition = contract_.definitions.find(name);
    throw InputError(definition != contract_.definitions.end() ? definition->second->origin()
                                                               : Origin{.rule = contract_.name},
                     fmt::format("`{}` is defined in terms of itself: {} -> {}", name,
                                 join(chain, " -> "), name));
  }
  computing_.push_back(task);
  const Finally done([&] { computing_.pop_back(); });

  Evaluation::Tracer trace(evaluation_);
  const auto assumed = assumed_.find(name);
  Value value = assumed != assumed_.end() ? assumed->second : compute(name);
  if (slot.is_quantity) {
    if (value.origin() == nullptr) value = value.from(derived_origin(trace, contract_));
    if (const Quantity* quantity = find_quantity(name)) value = quantity->accept(value);
    trace.set_quantity(name, value);
  }
  return {std::move(value), std::move(static_cast<Trace&>(trace))};
}

bool Scope::read_indices(const std::vector<std::string>& indices) {
  index_values_.clear();
  for (const std::string& name : indices) {
    const Value* value = evaluation_.current_index(name);
    if (value == nullptr || !value->is(Value::Type::integer)) return false;
    index_values_.push_back(value->integer());
  }
  return true;
}

Value Scope::compute(std::string_view name) {
  const auto definition = contract_.definitions.find(name);
  return definition == contract_.definitions.end() ? Value() : evaluate(definition->second);
}

Value Scope::read_key(std::string_view /*name*/) { return {}; }

Value Scope::index(std::string_view name) {
  const auto value = evaluation_.use_index(name);
  if (value) return *value;
  throw InputError({.rule = contract_.name},
                   fmt::format("`{}` varies by {}, where one value is needed",
                               computing_.empty() ? name : computing_.front().first->name, name));
}

void Scope::assume(const std::string& name, const Value& value) {
  assert(supposing_count_ == 0);
  set_assumed(name, value);
}

const Value::Map& Scope::assumed() {
  note_reading(assumptions_);
  return assumed_;
}

void Scope::set_assumed(const std::string& name, const Value& value, Forgotten* forgotten) {
  assumed_.erase(name);
  if (!value.is(Value::Type::absent)) assumed_.emplace(name, value);
  ++forgetting_count_;
  forget(slot_of(name), forgotten);
  forget(assumptions_, forgotten);
}

void Scope::forget(Slot& slot, Forgotten* forgotten) {
  for (std::vector<Slot*> pending{&slot}; !pending.empty();) {
    Slot& next = *pending.back();
    pending.pop_back();
    if (std::exchange(next.last_forgetting, forgetting_count_) == forgetting_count_) continue;
    pending.insert(pending.end(), next.readers.begin(), next.readers.end());
    if (!next.memos.constant && next.memos.indexed.empty()) continue;
    Memos memos = std::exchange(next.memos, {});
    if (forgotten != nullptr) forgotten->emplace_back(&next, std::move(memos));
  }
}

Scope::Supposing::Supposing(Scope& scope, const Value::Map& values) : scope_(scope) {
  ++scope.supposing_count_;
  for (const auto& [name, value] : values) {
    const auto before = scope.assumed_.find(name);
    assumed_before_[name] = before != scope.assumed_.end() ? before->second : Value();
    scope.set_assumed(name, value, &forgotten_);
  }
}

Scope::Supposing::~Supposing() {
  for (const auto& [name, value] : assumed_before_) scope_.set_assumed(name, value);
  for (auto& [slot, memos] : forgotten_) slot->memos = std::move(memos);
  --scope_.supposing_count_;
}

Value Scope::range_of(std::string_view name) {
  const auto range = contract_.indices.find(name);
  return range == contract_.indices.end() ? Value::unknown() : evaluate(range->second);
}

void Scope::for_each_case(const std::function<void()>& visit) {
  evaluation_.for_each_case([&](std::string_view name) { return range_of(name); }, visit);
}

void Scope::in_case(const Value::Map& indices, const std::function<void()>& visit) {
  evaluation_.for_each_case(
      [&](std::string_view name) -> Value {
        const auto given = indices.find(name);
        if (given != indices.end()) return Value::List{given->second};
        const Value range = range_of(name);
        return range.is(Value::Type::list) && !range.list().empty() ? Value::List{range.list()[0]}
                                                                    : range;
      },
      visit);
}

std::optional<bool> Scope::holds(const std::optional<Expression>& condition, const Local* locals) {
  return condition ? truth_of(evaluate(*condition, locals)) : true;
}

std::string Scope::render(const Template& text) {
  std::string result;
  for (const Expression& part : text) result += evaluate(part).plain();
  return result;
}

inline void Scope::spend(std::int64_t steps, const Expression& expression) {
  steps_ += steps;
  if (!evaluation_.spend(steps) || steps_ > limits::expression_steps) refuse_work(expression);
}

Value Scope::walked(Value value, const Expression& expression) {
  pay_for_walking(value, expression);
  return value;
}

void Scope::pay_for_walking(const Value& value, const Expression& expression) {
  std::int64_t count = 0;
  if (!count_values(value, count)) {
    throw InputError(expression.origin(), fmt::format("this holds more than {} values or {} levels",
                                                      limits::made_values, limits::made_nesting));
  }
  spend(count / 8, expression);  // to look at a value costs less than to work one out
}

Value Scope::evaluate(const Expression& expression, const Local* locals) {
  if (expression.kind == Expression::Kind::literal || expression.value.is_container())
    return expression.value;
  return compound(expression, locals);
}

Value Scope::compound(const Expression& expression, const Local* locals) {
  if (depth_++ == 0) steps_ = 0;
  const Finally done([&] { --depth_; });
  if (depth_ > limits::evaluation_depth) {
    throw InputError(expression.origin(),
                     fmt::format("this is more than {} operators and definitions deep",
                                 limits::evaluation_depth));
  }
  spend(1, expression);
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    using enum Expression::Kind;
    case literal:
      return expression.value;
    case name: {
      const Value* local = find_local(locals, expression.name);
      return local != nullptr ? *local : get(expression.name);
    }
    case key: {
      const Value* keys = find_local(locals, "keys");
      return keys != nullptr ? evaluation_.read(*keys, std::string(expression.name))
                             : read_key(expression.name);
    }
    case member: {
      const Value container = evaluate(operands[0], locals);
      if (operands[1].kind == literal) return evaluation_.read(container, operands[1].value);
      return evaluation_.read(container, walked(evaluate(operands[1], locals), expression));
    }
    case Expression::Kind::call:
      return this->call(expression, locals);
    case list: {
      Value::List items;
      items.reserve(operands.size());
      for (const Expression& item : operands) items.push_back(evaluate(item, locals));
      return walked(std::move(items), expression);
    }
    case map: {
      Value::Map members;
      for (std::size_t at = 0; at < operands.size(); at += 2) {
        members[operands[at].value.text()] = evaluate(operands[at + 1], locals);
      }
      return walked(std::move(members), expression);
    }
    case comprehension:
      return walked(comprehend(expression, locals), expression);
    case conditional: {
      const auto truth = truth_of(evaluate(operands[1], locals));
      return truth ? evaluate(operands[*truth ? 0 : 2], locals) : Value::unknown();
    }
    case conjunction:
    case disjunction:
      return logical(expression, locals);
    case fallback: {
      Value first = evaluate(operands[0], locals);
      return first.is_nothing() ? evaluate(operands[1], locals) : first;
    }
    case per_layer: {
      Value all = evaluate(operands[0], locals);
      if (!all.is(Value::Type::list)) return all;
      Value own = evaluation_.read(all, index("layer"));
      return own.is_known() ? own : Value::unknown();
    }
  }
  return {};
}

Value Scope::call(const Expression& expression, const Local* locals) {
  const std::vector<Expression>& operands = expression.operands;
  if (operands.size() == 1) {
    const Value argument = evaluate(operands[0], locals);
    return apply(expression, {&argument, 1});
  }
  if (operands.size() == 2) {
    const Value arguments[] = {evaluate(operands[0], locals), evaluate(operands[1], locals)};
    return apply(expression, arguments);
  }
  Value::List arguments;
  arguments.reserve(operands.size());
  for (const Expression& operand : operands) arguments.push_back(evaluate(operand, locals));
  return apply(expression, arguments);
}

Value Scope::apply(const Expression& expression, std::span<const Value> arguments) {
  bool complete = true;
  for (const Value& argument : arguments) {
    complete = complete && argument.has_content();
    if (walks(*expression.function, argument)) pay_for_walking(argument, expression);
  }
  if (!complete && !expression.function->takes_anything) return Value::unknown();
  try {
    Value result = expression.function->apply(arguments);
    if (result.is(Value::Type::list)) spend(std::ssize(result.list()), expression);
    return result;
  } catch (const Misuse& misuse) {
    const Origin* origin = misuse.culprit.origin();
    if (origin != nullptr && !origin->key.empty()) {
      throw InputError(*origin, fmt::format("`{}` {}", origin->key, misuse.cause));
    }
    throw InputError(expression.origin(),
                     fmt::format("{}`{}` {}", misuse.culprit.is_known() ? "a value in " : "",
                                 expression.text(), misuse.cause));
  }
}

// As in Python, the result is the operand that settled it.
Value Scope::logical(const Expression& expression, const Local* locals) {
  const bool settling = expression.kind == Expression::Kind::disjunction;
  Value left = evaluate(expression.operands[0], locals);
  if (truth_of(left) == settling) return left;
  Value right = evaluate(expression.operands[1], locals);
  if (truth_of(left)) return right;
  // After an unknown, only the truth of the result can be told, and not which operand it is.
  const bool is_truth = right.is(Value::Type::boolean) || right.is_nothing();
  return is_truth && truth_of(right) == settling ? Value(settling) : Value::unknown();
}

Value Scope::comprehend(const Expression& expression, const Local* locals) {
  const Expression& over = expression.operands[1];
  const Value range = [&] {
    if (!over.value.is(Value::Type::null)) return evaluate(over, locals);
    // The extent of an index is no quantity of the rule that sums over it.
    const auto quantities = evaluation_.trace().quantities;
    Value own = range_of(expression.name);
    evaluation_.trace().quantities = quantities;
    return own;
  }();
  if (range.is_nothing()) return Value::List();
  if (range.is(Value::Type::unknown) || range.is(Value::Type::unread_list)) return Value::unknown();
  if (!range.is(Value::Type::list)) {
    const bool is_key = range.origin() != nullptr && !range.origin()->key.empty();
    throw InputError(
        is_key ? *range.origin() : over.origin(),
        fmt::format("`{}` is {}, but must be a list", is_key ? range.origin()->key : over.text(),
                    describe(range.type())));
  }
  const std::size_t count = range.list().size();
  spend(static_cast<std::int64_t>(count), expression);
  // Definitions see an index, but not a plain variable.
  const bool is_index = contract_.indices.contains(expression.name);
  Value::List items;
  for (const Value& value : range.list()) {
    std::optional<Evaluation::Bound> bound;
    if (is_index) bound.emplace(evaluation_, expression.name, value);
    const Local local{expression.name, value, locals};
    const auto wanted = truth_of(evaluate(expression.operands[2], &local));
    if (!wanted) return Value::unknown();
    if (*wanted) {
      items.reserve(count);
      items.push_back(evaluate(expression.operands[0], &local));
    }
    // Most models' layers are all alike. What did not read the variable is the same for every item.
    if (&value != range.list().data() || local.was_read || (bound && bound->was_used())) continue;
    if (*wanted) items.resize(count, Value(items[0]));
    break;
  }
  return items;
}

}  // namespace kvcontract
