#include "language/members.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/dtype.h"
#include "core/error.h"
#include "core/lists.h"
#include "core/model.h"
#include "core/quantity.h"
#include "core/text.h"
#include "language/functions.h"
#include "language/limits.h"
#include "language/names.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

// What is known of an expression's value before it is evaluated.
struct Structure {
  enum Kind {
    open,
    flags,
    flag,
    stored,
    module,
    functions,
    function,
    operands,
    operand,
    stores,
    store,
    draft,
    adapters,
    adapter,
    peers,
    peer
  };
  Kind kind = open;
  const Flag* declared = nullptr;  // for a flag
};

Structure structure_of_file(const FileKind& file) {
  if (file.format == "flags") return {Structure::flags};
  const std::vector<std::string> module_formats{"mlir", "onnx", "openvino", "pt2"};
  return {contains(module_formats, file.format) ? Structure::module : Structure::open};
}

Structure item_of(const Structure& list) {
  if (list.kind == Structure::stores) return {Structure::store};
  if (list.kind == Structure::functions) return {Structure::function};
  if (list.kind == Structure::adapters) return {Structure::adapter};
  if (list.kind == Structure::peers) return {Structure::peer};
  return {list.kind == Structure::operands ? Structure::operand : Structure::open};
}

Structure list_of(const Structure& item) {
  if (item.kind == Structure::function) return {Structure::functions};
  return {item.kind == Structure::operand ? Structure::operands : Structure::open};
}

std::vector<std::string> names_given(const ByName<Lazy<Expression>>& gives,
                                     std::vector<std::string> names) {
  for (const auto& [name, ignored] : gives) names.push_back(name);
  return names;
}

bool calls(const Expression& expression, std::string_view function) {
  return expression.function != nullptr && expression.function->name == function;
}

class MemberChecker {
 public:
  MemberChecker(const Contract& contract, const ByName<Flag>& flags, const Library& library)
      : contract_(contract), flags_(flags), library_(library) {}

  void check(const Expression& expression, const Place& place) {
    locals_.clear();
    if (place.file != nullptr) locals_["keys"] = structure_of_file(*place.file);
    if (place.is_packing) locals_["stored"] = {Structure::stored};
    visit(expression);
  }

 private:
  Structure visit(const Expression& expression) {
    using enum Expression::Kind;
    if (expression.kind == name) return named(std::string(expression.name));
    if (expression.kind == key)
      return member_of(named("keys"), std::string(expression.name), expression);
    if (expression.kind == comprehension) return comprehended(expression);
    std::vector<Structure> operands;
    operands.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands) operands.push_back(visit(operand));
    if (expression.kind == member) {
      const Value& written = expression.operands[1].value;
      return written.is(Value::Type::text) ? member_of(operands[0], written.text(), expression)
                                           : item_of(operands[0]);
    }
    if (calls(expression, "==") || calls(expression, "!=") || calls(expression, "in"))
      check_words(expression.operands[0], expression.operands[1]);
    if (calls(expression, "first")) return item_of(operands[0]);
    if (expression.kind != fallback && expression.kind != disjunction) return {};
    // `x ?? {}` has the members of x.
    const Expression& other = expression.operands[1];
    const bool is_empty = (other.kind == map || other.kind == list) && other.operands.empty();
    const bool is_alike = operands[0].kind == operands[1].kind && operands[0].declared == nullptr;
    return is_empty || is_alike ? operands[0] : Structure();
  }

  Structure comprehended(const Expression& expression) {
    const Structure variable = item_of(visit(expression.operands[1]));
    const ByName<Structure> outer = locals_;
    locals_[std::string(expression.name)] = variable;
    visit(expression.operands[2]);
    const Structure item = visit(expression.operands[0]);
    locals_ = outer;
    return list_of(item);
  }

  Structure named(const std::string& name) {
    if (const auto local = locals_.find(name); local != locals_.end()) return local->second;
    if (name == "model.stores") return {Structure::stores};
    if (name == "draft" && contract_.draft) return {Structure::draft};
    if (name == "adapters" && contract_.adapters) return {Structure::adapters};
    if (name == "peers" && contract_.peers) return {Structure::peers};
    if (const FileKind* file = contract_.find_file(name)) return structure_of_file(*file);
    const auto definition = contract_.definitions.find(name);
    if (definition == contract_.definitions.end() || contract_.is_quantity(name)) return {};
    // A definition counts as open while it is being visited, which ends any circle.
    const auto [known, is_new] = definitions_.try_emplace(name);
    if (is_new && depth_ < limits::base_depth) {
      const ByName<Structure> outer = std::exchange(locals_, {});
      ++depth_;
      known->second = visit(definition->second);
      --depth_;
      locals_ = outer;
    }
    return known->second;
  }

  Structure member_of(const Structure& container, const std::string& name,
                      const Expression& where) const {
    const auto require = [&](std::string_view owner, const std::vector<std::string>& members) {
      if (contains(members, name)) return;
      const std::string hint = did_you_mean(name, members);
      throw InputError(where.origin(),
                       fmt::format("{} has no `{}`{}", owner, name,
                                   hint.empty() ? "; it has " + listed(members) : hint));
    };
    switch (container.kind) {
      case Structure::flags:
        return {Structure::flag, &flag_named(name, where)};
      case Structure::flag:
        if (!container.declared->members.empty())
          require(fmt::format("the flag `{}`", container.declared->name),
                  modelled_members(*container.declared));
        return {};
      case Structure::stored:
        require("a stored weight", {"shape", "dtype"});
        return {};
      case Structure::module:
        require("a module", {"name", "weights", "functions", "given"});
        return {name == "functions" ? Structure::functions : Structure::open};
      case Structure::function:
        require("a function", {"name", "arguments", "results"});
        return {name == "name" ? Structure::open : Structure::operands};
      case Structure::operand:
        require("an operand", {"shape", "dtype", "multiples", "view"});
        return {};
      case Structure::stores:
        require("a model's `stores`", store_names());
        return {Structure::store};
      case Structure::store:
        require("a store", {"kind", "shape", "elements", "dtype", "ratio", "tokens", "split"});
        return {};
      case Structure::draft:
        require("the draft", names_given(contract_.draft->gives, {"path", "weights"}));
        return {};
      case Structure::adapter:
        require("an adapter", {"path", "keys", "weights"});
        return {};
      case Structure::peer:
        require("a peer", names_given(contract_.peers->gives, {"side"}));
        return {};
      default:
        return item_of(container);
    }
  }

  // Of every family.
  std::vector<std::string> store_names() const {
    std::vector<std::string> names;
    for (const Library::File& file : library_.files()) {
      for (const Dialect& dialect : library_.dialects()) {
        for (const auto& [ignored, family] : Table(file.table).members(dialect.name)) {
          for (const auto& [name, store] : Table(family).entries("stores")) add_once(names, name);
        }
      }
    }
    return names;
  }

  // Of `a.b`, only `a` is a member of the flag itself.
  static std::vector<std::string> modelled_members(const Flag& flag) {
    std::vector<std::string> names;
    for (const std::string& path : flag.members) add_once(names, path.substr(0, path.find('.')));
    return names;
  }

  const Flag& flag_named(const std::string& name, const Expression& where) const {
    if (const auto flag = flags_.find(name); flag != flags_.end()) return flag->second;
    std::vector<std::string> names;
    for (const auto& [declared, ignored] : flags_) names.push_back(declared);
    const std::string hint = did_you_mean(name, names);
    throw InputError(where.origin(),
                     fmt::format("there is no flag `{}`{}", name,
                                 hint.empty() ? "; declare it under `flags`" : hint));
  }

  // `words` is a literal or a list of them, if it is anything that can be checked.
  void check_words(const Expression& subject, const Expression& words) {
    if (words.kind == Expression::Kind::list) {
      for (const Expression& word : words.operands) check_words(subject, word);
    }
    if (!words.value.is(Value::Type::text)) return;
    const std::string& word = words.value.text();
    // Contracts test for "fp8" beside "f8e4m3fn", which does no harm.
    if (subject.name == "cache_dtype" && canonical_dtype(word) != word && word != "fp8") {
      throw InputError(words.origin(),
                       fmt::format(R"(`cache_dtype` is never "{}"; it spells that "{}")", word,
                                   canonical_dtype(word)));
    }
    const std::vector<std::string> known = words_of(subject);
    if (known.empty() || contains(known, word)) return;
    // A contract's own names may take more words than we know, so only a near miss is refused.
    if (!calls(subject, "type") && subject.name != "model.layer_kind" &&
        !is_kind_of_store(subject) && std::ranges::none_of(known, [&](const std::string& each) {
          return is_slip_of(word, each);
        }))
      return;
    throw InputError(words.origin(), fmt::format("`{}` is never \"{}\"{}", subject.text(), word,
                                                 did_you_mean(word, known)));
  }

  bool is_kind_of_store(const Expression& subject) {
    return subject.kind == Expression::Kind::member && subject.operands[1].value == "kind" &&
           visit(subject.operands[0]).kind == Structure::store;
  }

  // Empty if it may be any.
  std::vector<std::string> words_of(const Expression& subject) {
    if (is_kind_of_store(subject)) return {"state", "index", "compressed", "cross"};
    if (calls(subject, "type"))
      return {"absent", "null", "boolean", "number", "string", "list", "map"};
    std::vector<std::string> words;
    if (subject.kind != Expression::Kind::name || locals_.contains(subject.name)) return words;
    if (subject.name == "layer_kind" || subject.name == "model.layer_kind") {
      for (int kind = 0; kind <= static_cast<int>(LayerKind::none); ++kind)
        words.emplace_back(to_string(static_cast<LayerKind>(kind)));
    } else if (find_quantity(subject.name) == nullptr) {
      for (const Value& value : contract_.declared_values(subject.name))
        words.push_back(value.plain());
    }
    return words;
  }

  const Contract& contract_;
  const ByName<Flag>& flags_;
  const Library& library_;
  ByName<Structure> locals_;
  ByName<Structure> definitions_;
  int depth_ = 0;
};

}  // namespace

void check_members(const Contract& contract, const ByName<Flag>& flags, const Library& library) {
  MemberChecker checker(contract, flags, library);
  visit_contract(contract, {.expression = [&](const Expression& expression, const Place& place) {
                   checker.check(expression, place);
                 }});
}

}  // namespace kvcontract
