#include "language/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "core/error.h"
#include "core/quantity.h"
#include "core/text.h"

namespace kvcontract {
namespace {

bool is_letter(char byte) { return std::isalpha(static_cast<unsigned char>(byte)) != 0; }

void add_reads(const Expression& expression, Uses& uses) {
  using Kind = Expression::Kind;
  if (expression.kind == Kind::name || expression.kind == Kind::comprehension)
    uses.names.emplace(expression.name, &expression);
  if (expression.kind == Kind::key) uses.keys.emplace(expression.name);
  if (expression.kind == Kind::member) uses.keys.insert(expression.operands[1].value.plain());
  for (const Expression& operand : expression.operands) add_reads(operand, uses);
}

// Goes through all the parts of a contract. With a visitor, it hands them over and checks nothing.
class NameChecker {
 public:
  NameChecker(const Contract& contract, const std::vector<std::string>& built_in,
              const ContractVisitor* visitor = nullptr)
      : contract_(contract), visitor_(visitor), known_(built_in.begin(), built_in.end()) {
    for (const Quantity& quantity : quantities()) known_.emplace(quantity.name);
    for (const auto& [name, ignored] : contract.definitions) known_.insert(name);
    for (const auto& [name, ignored] : contract.indices) known_.insert(name);
    for (const auto& [name, ignored] : contract.quantities) known_.insert(name);
    for (const FileKind& file : contract.files) known_.insert(file.name);
  }

  void check_all() {
    const Contract& c = contract_;
    check(c.definitions, c.quantities, c.indices, c.axes, c.rules, c.files, c.layer_weights,
          c.outer_weights, c.packings, c.tensors, c.operands, c.entry_points, c.operations,
          c.section, c.wraps, c.stores, c.draft, c.adapters, c.peers);
  }

  void check(const Expression& expression) {
    using Kind = Expression::Kind;
    if (visitor_ != nullptr) {
      visitor_->expression(expression, place_);
    } else if (expression.kind == Kind::name) {
      require(expression.name.substr(0, expression.name.find('.')), expression);
    } else if (expression.kind == Kind::key && !known_.contains("keys")) {
      throw InputError(expression.origin(), "there is no file here for a key to be read from");
    } else if (expression.kind == Kind::comprehension) {
      const bool own_range = expression.operands[1].value.is(Value::Type::null);
      if (own_range && !contract_.indices.contains(expression.name)) {
        throw InputError(expression.origin(),
                         fmt::format("`{}` is not an index, so it needs `in`", expression.name));
      }
      check(expression.operands[1]);
      check_with(expression.name, expression.operands[0]);
      check_with(expression.name, expression.operands[2]);
    } else {
      check(expression.operands);
    }
  }

  void check(const Form& form) {
    check(form.when);
    for (const auto& axis : form.axes) {
      for (const AxisTerm& term : axis) check(term);
    }
  }

  void check(const AxisTerm& term) {
    for (const std::string& name : term.names) {
      mention(name);
      if (contract_.axes.contains(name) || parse_integer(name)) continue;
      std::vector<std::string> axes;
      for (const auto& [axis, ignored] : contract_.axes) axes.push_back(axis);
      throw InputError(term.origin,
                       fmt::format("there is no axis `{}`{}", name, did_you_mean(name, axes)));
    }
  }

  void check(const Tensor& tensor) {
    check(tensor.forms, tensor.orders, tensor.dtype, tensor.bytes);
  }
  void check(const DeclaredQuantity& quantity) { check(quantity.also_described); }
  void check(const DeclaredStore& store) {
    check(store.when, store.shape, store.dtype, store.ratio, store.tokens);
  }
  void check(const DraftMember& draft) {
    check(draft.path, draft.has_manifest, draft.takes, draft.gives);
    for (const auto& [name, value] : draft.takes) {
      if (visitor_ == nullptr) require(name, value);
    }
  }
  void check(const AdapterMembers& adapters) { check(adapters.paths); }
  void check(const PeerMembers& peers) { check(peers.side, peers.gives); }
  void check(const Axis& axis) { check(axis.size); }
  void check(const Advice& advice) {
    check(advice.message, advice.asserted, advice.symptoms, advice.fix);
  }
  void check(const OperandUse& use) {
    mention(use.index);
    mention(use.named_by);
    check(use.when);
  }
  void check(const EntryPoint& entry) {
    mention(entry.quantity);
    check(entry.each, entry.arguments, entry.results);
  }
  // The runtime's message may print the shapes of the operation's tensors.
  void check(const CacheOperation& operation) {
    check(operation.when, operation.round_trip);
    std::vector<std::string> tensors;
    for (const OperationTarget& target : operation.targets) {
      tensors.push_back(target.tensor);
      mention(target.axis);
    }
    check_with_all(tensors, operation.advice);
  }
  void check(const RoundTrip& trip) {
    check_with_all({"entry", "largest"}, trip.stored);
    check_with_all({"entry", "largest"}, trip.within);
    check_with_all({"entry", "largest", "stored"}, trip.restored);
  }

  void check(const Rule& rule) {
    check(rule.when, rule.alternatives, rule.advice);
    for (const auto& [name, values] : rule.proposes) {
      require_quantity(name, values);
      check(values);
    }
    for (const std::string& name : rule.blames) require_quantity(name, rule.alternatives[0].second);
  }

  void check(const Packing& packing) {
    place_.is_packing = true;
    check_with("stored", packing.when);
    check_with("stored", packing.unpacked);
    place_ = {};
  }

  void check(const FileKind& file) {
    place_.file = &file;
    check_with("keys", file.match);
    check_with("keys", file.release);
    check_with("keys", file.models);
    check_with("keys", file.reads);
    place_ = {};
    for (const auto& [name, read] : file.reads) require_quantity(name, read);
  }

  template <class Tree>
  void check(const Lazy<Tree>& text) {
    check(*text);
  }
  template <class Item>
  void check(const std::optional<Item>& item) {
    if (item) check(*item);
  }
  template <class Name, class Item>
  void check(const std::pair<Name, Item>& named) {
    check(named.second);
  }
  template <class Items>
  requires requires(Items items) { items.begin(); }
  void check(const Items& items) {
    for (const auto& item : items) check(item);
  }
  template <class First, class Second, class... Rest>
  void check(const First& first, const Second& second, const Rest&... rest) {
    check(first);
    check(second, rest...);
  }

 private:
  void mention(const std::string& name) const {
    if (visitor_ != nullptr && visitor_->name) visitor_->name(name);
  }

  template <class Item>
  void check_with(std::string_view local, const Item& item) {
    const auto [place, added] = known_.emplace(local);
    check(item);
    if (added) known_.erase(place);
  }

  template <class Item>
  void check_with_all(std::vector<std::string> locals, const Item& item) {
    std::erase_if(locals, [&](const std::string& local) { return known_.contains(local); });
    known_.insert(locals.begin(), locals.end());
    check(item);
    for (const std::string& local : locals) known_.erase(local);
  }

  void require(std::string_view name, const Expression& where) const {
    if (known_.contains(name)) return;
    const std::string hint = did_you_mean(name, {known_.begin(), known_.end()});
    const bool may_be_key = hint.empty() && known_.contains("keys");
    throw InputError(
        where.origin(),
        fmt::format("nothing defines `{}`{}", name,
                    may_be_key ? fmt::format("; a key of the file is written `.{}`", name) : hint));
  }

  void require_quantity(const std::string& name, const Expression& where) const {
    mention(name);
    if (contract_.is_quantity(name)) return;
    const std::string hint = did_you_mean(name, contract_.quantity_names());
    throw InputError(where.origin(),
                     fmt::format("`{}` is not a quantity{}", name,
                                 hint.empty() ? "; declare it under `quantities`" : hint));
  }

  const Contract& contract_;
  const ContractVisitor* visitor_;
  Place place_;
  std::set<std::string, std::less<>> known_;
};

}  // namespace

void check_names(const Contract& contract, const std::vector<std::string>& built_in) {
  NameChecker(contract, built_in).check_all();
}

void visit_contract(const Contract& contract, const ContractVisitor& visitor) {
  NameChecker(contract, {}, &visitor).check_all();
}

void Uses::add(const Contract& contract) {
  visit_contract(contract, {[&](const Expression& each, const Place&) { add_reads(each, *this); },
                            [&](const std::string& name) { names.emplace(name, nullptr); }});
}

bool is_slip_of(std::string_view written, std::string_view meant) {
  const std::ptrdiff_t at = std::ranges::mismatch(written, meant).in1 - written.begin();
  const std::string_view own = written.substr(at);
  const std::string_view rest = meant.substr(at);
  const auto has_one_more = [](std::string_view longer, std::string_view shorter) {
    const bool is_plural = longer.starts_with('s') && (shorter.empty() || !is_letter(shorter[0]));
    return !longer.empty() && is_letter(longer[0]) && longer.substr(1) == shorter && !is_plural;
  };
  const bool is_swapped = own.size() > 1 && own.size() == rest.size() && own[0] == rest[1] &&
                          own[1] == rest[0] && own.substr(2) == rest.substr(2);
  const auto word_bytes = [&](std::string_view name) {
    return (std::find_if_not(name.begin() + at, name.end(), is_letter) - name.begin()) -
           (name.rend() - std::find_if_not(name.rend() - at, name.rend(), is_letter));
  };
  return std::max(word_bytes(written), word_bytes(meant)) >= 4 &&
         (is_swapped || has_one_more(own, rest) || has_one_more(rest, own));
}

void check_names(const Dialect& dialect) {
  const Contract none;
  NameChecker(none, {"keys", "family"})
      .check(dialect.match, dialect.family, dialect.section, dialect.skip);
}

}  // namespace kvcontract
