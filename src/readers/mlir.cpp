#include "readers/mlir.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/dtype.h"
#include "core/error.h"
#include "core/text.h"
#include "readers/limits.h"
#include "readers/lines.h"
#include "readers/mlir_syntax.h"

namespace kvcontract {
namespace {

using mlir::after;
using mlir::find_tensor_type;
using mlir::leading_name;
using mlir::split_list;

// A lowered entry point does its work under this suffix, and has a bare wrapper that only waits.
constexpr std::string_view async_suffix = "$async";

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// MLIR names a constant after its value: `%c4`, or `%c4_0` when that name is taken.
Size constant_named(std::string_view name) {
  return name.starts_with("%c") ? parse_integer(split(name.substr(2), '_')[0]) : std::nullopt;
}

// #map = affine_map<...>
bool is_alias(std::string_view line) {
  return line.find_first_of("#!") == 0 &&
         line.substr(1 + leading_name(line.substr(1)).size()).starts_with(" = ");
}

// Whether `view` keeps the leading axes of `shape` and splits its last.
bool splits_last_axis(const Shape& shape, const Shape& view) {
  if (shape.empty() || view.size() <= shape.size() || !shape.back()) return false;
  const auto parts = view.begin() + std::ssize(shape) - 1;
  return std::equal(view.begin(), parts, shape.begin()) &&
         element_count(Shape(parts, view.end())) == shape.back();
}

// Gathers one function's types from the lines of its body.
class FunctionReader {
 public:
  // `operand_count` runs on from one function to the next.
  FunctionReader(Lines& lines, std::string_view declaration, std::uint64_t& operand_count)
      : lines_(lines), operand_count_(operand_count) {
    const std::string_view name = leading_name(after(declaration, "@"));
    signature_ = {.name = std::string(name), .origin = lines_.origin(name)};
    const auto arguments = split_list(after(declaration, "("));
    if (!arguments) fail("does not end on its line; was the file cut short or reformatted?");
    for (const std::string_view argument : arguments->items) {
      if (mentions(argument, "!hal.fence")) continue;
      argument_index_.emplace(leading_name(argument), signature_.arguments.size());
      add_operand(signature_.arguments, argument);
    }
    if (!arguments->rest.starts_with("->")) return;
    const std::string_view results = trimmed_front(arguments->rest.substr(2));
    if (const auto list = results.starts_with('(') ? split_list(results.substr(1)) : std::nullopt) {
      for (const std::string_view result : list->items) add_operand(signature_.results, result);
    } else {
      add_operand(signature_.results, results.substr(0, results.find(" attributes")));
    }
  }

  void read(std::string_view line) {
    const std::string_view operation = line.starts_with('%') ? after(line, "= ") : line;
    const std::string_view name = leading_name(operation);
    if (name == "torch.bind_symbolic_shape") read_multiples(operation);
    if (name == "hal.tensor.import") read_import(operation);
    if (name == "hal.buffer_view.assert") read_assertion(operation);
    if (name == "hal.tensor.export" || name == "stream.tensor.export") {
      exports_.emplace(leading_name(line), operand_in(after(operation, " : ")));
    }
    if (name == "hal.buffer_view.create")
      exports_.emplace(leading_name(line), buffer_in(operation));
    if (name == "util.return" || name == "return") read_return(operation);
    // Not flow.tensor.reshape: by then the compiler has split and joined axes to suit itself.
    if (name == "torch.aten.view" || name == "tensor.expand_shape") read_view(operation);
  }

  Signature finish() {
    for (Operand& argument : signature_.arguments) {
      const auto view = argument.shape ? views_.find(*argument.shape) : views_.end();
      if (view == views_.end() || view->second.shape.empty() || view->second.ambiguous) continue;
      argument.view = view->second.shape;
      argument.view_origin = view->second.origin;
    }
    return std::move(signature_);
  }

 private:
  struct View {
    Shape shape;
    Origin origin;
    bool ambiguous = false;  // arguments of one shape are split in different ways
  };

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError(signature_.origin,
                     fmt::format("the signature of `{}` {}", signature_.name, cause));
  }

  Operand operand_in(std::string_view text) {
    if (++operand_count_ > limits::operands) {
      fail(fmt::format("takes the module past the limit of {} operands", limits::operands));
    }
    const auto type = find_tensor_type(text);
    if (!type) return {.origin = lines_.origin(text)};
    return {.shape = type->shape, .dtype = type->dtype, .origin = lines_.origin(type->text)};
  }

  void add_operand(std::vector<Operand>& operands, std::string_view text) {
    operands.push_back(operand_in(text));
    note_shape(operands.back());
  }

  void note_shape(const Operand& operand) {
    if (operand.shape) views_.try_emplace(*operand.shape);
  }

  Operand* argument_at(std::string_view text) {
    const auto found = argument_index_.find(leading_name(trimmed_front(text)));
    return found == argument_index_.end() ? nullptr : &signature_.arguments[found->second];
  }

  // torch.bind_symbolic_shape %arg0, [%7], affine_map<()[s0] -> (4, s0 * 32)> : ...
  void read_multiples(std::string_view operation) {
    Operand* argument = argument_at(after(operation, " "));
    if (argument == nullptr) return;
    const auto sizes = split_list(after(operation, "-> ("));
    if (!sizes || sizes->items.size() > limits::weight_axes) return;
    argument->multiples.clear();
    for (const std::string_view size : sizes->items) {
      argument->multiples.push_back(parse_integer(after(size, " * ")));
      if (argument->multiples.back()) argument->multiples_origin = lines_.origin(size);
    }
  }

  // hal.tensor.import wait(%arg4) => %arg3 : !hal.buffer_view -> tensor<?x1048576xf16>{%5}
  void read_import(std::string_view operation) {
    const std::string_view source = operation.substr(0, operation.find(" : "));
    Operand* argument = argument_at(source.substr(std::min(source.rfind('%'), source.size())));
    if (argument == nullptr) return;
    *argument = operand_in(after(operation, "-> "));
    note_shape(*argument);
  }

  // ... shape([%0, %c4]) type(%element_type_f16) ...
  Operand buffer_in(std::string_view operation) {
    const std::string_view text = after(operation, "shape([");
    Operand operand = operand_in(text.substr(0, text.find(']')));
    const auto sizes = split_list(text);
    if (!sizes || sizes->items.size() > limits::weight_axes) return operand;
    operand.shape.emplace();
    for (const std::string_view size : sizes->items) operand.shape->push_back(constant_named(size));
    const std::string_view type = leading_name(after(sizes->rest, "type(%element_type_"));
    operand.dtype = canonical_dtype(split(type, '_')[0]);
    return operand;
  }

  // hal.buffer_view.assert<%arg0 : !hal.buffer_view> message("tensor") shape(...) type(...)
  void read_assertion(std::string_view operation) {
    if (Operand* argument = argument_at(after(operation, "<"))) *argument = buffer_in(operation);
  }

  // util.return %9, %10 : !hal.buffer_view, !hal.buffer_view
  void read_return(std::string_view operation) {
    const auto values = split(after(operation.substr(0, operation.find(':')), " "), ',');
    for (std::size_t index = 0; index < std::min(values.size(), signature_.results.size());
         ++index) {
      const auto exported = exports_.find(leading_name(trimmed_front(values[index])));
      if (exported != exports_.end()) signature_.results[index] = exported->second;
    }
  }

  // Views are matched by shape, as transfers and casts come between an argument and its view.
  void read_view(std::string_view operation) {
    const std::string_view types = after(operation, " : ");
    const auto source = find_tensor_type(types);
    const auto finest = source ? views_.find(source->shape) : views_.end();
    if (finest == views_.end()) return;
    const auto result = find_tensor_type(after(types, source->text));
    if (!result || !splits_last_axis(source->shape, result->shape)) return;
    View& view = finest->second;
    if (result->shape.size() > view.shape.size()) {
      view = {result->shape, lines_.origin(result->text)};
    } else if (result->shape.size() == view.shape.size() && result->shape != view.shape) {
      view.ambiguous = true;
    }
  }

  Lines& lines_;
  std::uint64_t& operand_count_;
  Signature signature_;
  std::map<std::string, std::size_t, std::less<>> argument_index_;
  std::map<std::string, Operand, std::less<>> exports_;
  std::map<Shape, View> views_;  // by the shape of an operand
};

class ModuleReader {
 public:
  explicit ModuleReader(const Input& input) : input_(input), lines_(input) {}

  Document read() {
    while (lines_.next()) {
      const std::string_view line = trimmed_front(lines_.text());
      if (line.starts_with("{-#")) {  // the rest is embedded constants
        require_end_of_resources();
        break;
      }
      if (function_) function_->read(line);
      // Deeper functions belong to executables, and are not entry points.
      if (!function_ && depth_ <= 1) read_declaration(line);
      depth_ += mlir::brace_balance(line);
      has_operations_ = has_operations_ || depth_ > 0 || function_;
      if (function_ && depth_ <= function_depth_) finish_function();
    }
    if (depth_ != 0) fail("the module is not closed; was the file cut short?");
    if (!has_operations_) fail("the file ends before any module or function; was it cut short?");

    Document document{
        .path = input_.name(), .format = "mlir", .keys = keys_, .weights = std::move(weights_)};
    for (auto& [name, signature] : signatures_) document.signatures.push_back(std::move(signature));
    return document;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) {
    throw InputError(lines_.origin(lines_.text().substr(lines_.text().size())), cause);
  }

  void require_end_of_resources() {
    const std::uint64_t tail_bytes = std::min<std::uint64_t>(input_.size(), 4096);
    if (!mentions(input_.read_up_to(input_.size() - tail_bytes, tail_bytes), "#-}")) {
      fail("the constants that start here are not closed; was the file cut short?");
    }
  }

  void read_declaration(std::string_view line) {
    const std::string_view operation = leading_name(line);
    if (operation == "module" && depth_ == 0) {
      const std::string_view name = leading_name(after(line, "module @"));
      if (!name.empty())
        keys_ = Value::Map{{"name", Value(std::string(name)).from(lines_.origin(name))}};
    } else if (operation == "util.global") {
      read_parameter(line);
    } else if ((operation == "func.func" || operation == "util.func") &&
               !after(line, " ").starts_with("private")) {
      function_.emplace(lines_, line, operand_count_);
      function_depth_ = depth_;
    }
  }

  // util.global private @w = #stream.parameter.named<"model"::"NAME"> : tensor<1024x4096xf16>
  void read_parameter(std::string_view line) {
    const std::string_view reference = after(line, ".parameter.named<");
    const std::string_view scoped = reference.substr(0, reference.find("\">"));
    const std::string_view name = scoped.substr(scoped.rfind('"') + 1);
    const auto type = find_tensor_type(after(reference, "\">"));
    if (!type || !weight_names_.emplace(name).second) return;  // each replica repeats its name
    if (weights_.size() == limits::weights) {
      fail(fmt::format("parameters pass the limit of {}", limits::weights));
    }
    weights_.push_back({std::string(name), type->shape, type->dtype, lines_.origin(type->text)});
    weights_.back().origin.key = name;
  }

  void finish_function() {
    Signature signature = function_->finish();
    function_.reset();
    if (!function_names_.insert(signature.name).second) {
      throw InputError(signature.origin,
                       fmt::format("`{}` is defined twice; give one module, not a dump of passes",
                                   signature.name));
    }
    if (function_names_.size() > limits::functions) {
      fail(fmt::format("public functions pass the limit of {}", limits::functions));
    }
    const bool does_the_work = signature.name.ends_with(async_suffix);
    if (does_the_work) signature.name.resize(signature.name.size() - async_suffix.size());
    if (does_the_work || !signatures_.contains(signature.name)) {
      signatures_[signature.name] = signature;
    }
  }

  const Input& input_;
  Lines lines_;
  std::int64_t depth_ = 0;
  std::optional<FunctionReader> function_;
  std::int64_t function_depth_ = 0;
  std::uint64_t operand_count_ = 0;
  bool has_operations_ = false;
  std::set<std::string> function_names_;
  Value keys_ = Value::Map{};
  std::vector<Weight> weights_;
  std::set<std::string, std::less<>> weight_names_;
  std::map<std::string, Signature> signatures_;
};

}  // namespace

Document read_mlir(const Input& input) { return ModuleReader(input).read(); }

bool looks_like_mlir(std::string_view head) {
  for (std::string_view line : split(head, '\n')) {
    line = trimmed_front(line);
    if (line.empty() || line.starts_with("//") || is_alias(line)) continue;
    return line.starts_with("module @") || line.starts_with("module {") ||
           line.starts_with("module attributes") || line.starts_with("func.func ") ||
           line.starts_with("util.func ") || line.starts_with("util.global ");
  }
  return false;
}

}  // namespace kvcontract
