#include "check/manifest_ledger.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/dtype.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"
#include "language/functions.h"

namespace kvcontract {
namespace {

Value list_of_sizes(const Shape& shape) {
  Value::List sizes;
  for (const Size& size : shape) sizes.push_back(size ? Value(*size) : Value::null());
  return sizes;
}

std::string shape_text(const Shape& shape) { return shape.empty() ? "a scalar" : to_string(shape); }

// ggml gives every tensor four axes, of which the outer ones may be 1.
bool equal_in_ggml(const Shape& a, const Shape& b) {
  const auto is_not_one = [](const Size& size) { return size != 1; };
  return std::equal(std::ranges::find_if(a, is_not_one), a.end(),
                    std::ranges::find_if(b, is_not_one), b.end());
}

void add_factors(Scope& scope, const Expression& expression, Product& product) {
  if (expression.kind == Expression::Kind::call && expression.function->name == "*") {
    for (const Expression& operand : expression.operands) add_factors(scope, operand, product);
    return;
  }
  const bool is_named =
      expression.kind == Expression::Kind::name || expression.kind == Expression::Kind::key;
  const Quantity* quantity = is_named ? find_quantity(expression.name) : nullptr;
  const std::string name(is_named ? expression.name : "");
  // "128 channels in a key" reads badly within a product.
  const bool is_channels = name == "key_length" || name == "value_length";
  product.factors.push_back({name,
                             is_channels           ? ""
                             : quantity != nullptr ? std::string(quantity->noun)
                                                   : name,
                             whole_number(scope.evaluate(expression))});
}

}  // namespace

WantedShape wanted_shape(Scope& scope, const Expression& expression, const Local* locals) {
  const Evaluation::Tracer trace(scope.evaluation());
  const Value value = scope.evaluate(expression, locals);
  WantedShape wanted{.trace = trace, .expression = locals == nullptr ? &expression : nullptr};
  const bool is_choice =
      value.is(Value::Type::list) && !value.list().empty() && value.list()[0].is(Value::Type::list);
  for (const Value& form : is_choice ? value.list() : Value::List{value}) {
    const auto shape = known_shape(form);
    if (!shape) return {.trace = trace};
    wanted.forms.push_back(*shape);
  }
  if (is_choice) wanted.expression = nullptr;
  return wanted;
}

Ledger::Ledger(Scope& scope, const Checkpoint& checkpoint, const Document& document,
               Comparisons& out)
    : scope_(scope),
      checkpoint_(checkpoint),
      document_(document),
      out_(out),
      claimed_(checkpoint.tensors.size()) {}

std::string Ledger::within_layer(std::string_view name) const {
  const std::string number = layer_ ? fmt::format(".{}.", *layer_) : "";
  const std::size_t at = layer_ ? name.find(number) : std::string_view::npos;
  if (at == std::string_view::npos) return std::string(name);
  name.remove_prefix(at + number.size());
  return std::string(name.ends_with(".weight") ? module_of(name) : name);
}

std::string Ledger::subject_of(std::string_view name) const {
  std::string subject = without_numbers(within_layer(name));
  for (std::size_t at = 0; (at = subject.find("{}", at)) != std::string::npos;)
    subject.replace(at, 2, "N");
  return fmt::format("{} in {}", subject, path());
}

void Ledger::claim(const StoredTensor& tensor) {
  if (is_claimed(tensor)) return;
  claimed_[position_of(tensor)] = true;
  if (tensor.misnaming == nullptr) return;
  MisnamedTensors& alike = misnamed_[tensor.misnaming->stored];
  if (alike.count++ == 0) alike.first = &tensor;
}

Product Ledger::product_of(const WantedShape& wanted, std::size_t axis) {
  const Size size = wanted.forms[0][axis];
  Product product;
  if (wanted.expression != nullptr && wanted.expression->kind == Expression::Kind::list)
    add_factors(scope_, wanted.expression->operands[axis], product);
  return !product.factors.empty() && product.size() == size ? product : Product{{{.size = size}}};
}

void Ledger::compare_shape(const StoredTensor& tensor, const Shape& found,
                           const WantedShape& wanted, bool shows_sound) {
  if (wanted.forms.empty()) return leave_undecided(std::string(tensor.name), wanted.trace);
  const bool fits = std::ranges::any_of(wanted.forms, [&](const Shape& form) {
    return form == found || (document_.format == "gguf" && equal_in_ggml(form, found));
  });
  if (fits && !shows_sound) return;

  const Weight& weight = *tensor.weight;
  const Shape& computed = wanted.forms[0];
  const std::string subject = subject_of(tensor.name);
  const auto add = [&](Size axis, bool is_wrong) {
    if (is_wrong ? !misshapen_.emplace(subject, layer_, axis).second : !shows_sound) return;
    Comparison& comparison = out_.all.emplace_back(
        Comparison{Comparison::Kind::weight, {"weight-shape", subject}, weight.name, axis});
    if (axis) comparison.product = product_of(wanted, *axis);
    if (!is_wrong) return;
    Mismatch& mismatch = comparison.mismatch.emplace(Mismatch{
        .finding = {.rule = "weight-shape",
                    .message = fmt::format("`{}` is {}{}, but the hyperparameters make it {}",
                                           weight.name, shape_text(found),
                                           found == weight.shape ? "" : " when unpacked",
                                           shape_text(computed)),
                    .expected = list_of_sizes(computed),
                    .actual = list_of_sizes(found),
                    .labels = {{weight.origin, ""}}},
        .trace = wanted.trace,
        .indices = scope_.evaluation().current_case()});
    if (!axis || !found[*axis]) return;
    mismatch.computed = *computed[*axis];
    mismatch.found = *found[*axis];
    mismatch.finding.arithmetic = {{"stored", Product{{{.size = found[*axis]}}}, weight.origin},
                                   {"keys give", comparison.product}};
  };
  if (computed.size() != found.size() || found.empty()) return add({}, !fits);
  for (std::size_t axis = 0; axis < found.size(); ++axis)
    add(axis, !fits && found[axis] != computed[axis]);
}

void Ledger::compare_dtype(const StoredTensor& tensor, const std::vector<std::string>& allowed) {
  const Weight& weight = *tensor.weight;
  // A dtype that we do not know is reported as that.
  if (allowed.empty() || contains(allowed, weight.dtype) || find_dtype(weight.dtype) == nullptr)
    return;
  add_finding({.rule = "weight-dtype",
               .message = fmt::format("`{}` is {}, but the loader needs {}", weight.name,
                                      weight.dtype, listed(allowed, "or")),
               .expected = Value::List(allowed.begin(), allowed.end()),
               .actual = weight.dtype,
               .labels = {{weight.origin, ""}},
               .fix = {"export the model again, without converting this tensor"}},
              subject_of(tensor.name));
}

void Ledger::add_presence(const std::string& rule, const std::string& name,
                          const std::string& shown_name, const Origin& origin,
                          const Grounds& grounds) {
  const std::string subject = subject_of(name);
  Extent& extent = extents_[{rule, subject}];
  if (extent.tensor_count++ == 0) extent.first_name = shown_name;
  if (layer_ ? !extent.layers.empty() && extent.layers.back() == *layer_ : extent.tensor_count > 1)
    return;
  if (layer_) extent.layers.push_back(*layer_);
  extent.comparisons.push_back(out_.all.size());
  Mismatch mismatch{.finding = {.rule = rule, .labels = {{origin, ""}}},
                    .trace = grounds.trace,
                    .indices = scope_.evaluation().current_case()};
  if (grounds.stated_count && grounds.stored_count > 0) {
    mismatch.computed = *grounds.stated_count;
    mismatch.found = *grounds.stored_count;
  }
  if (!grounds.note.empty()) mismatch.finding.notes = {grounds.note};
  out_.add(Comparison::Kind::weight, {rule, subject}, std::move(mismatch));
  out_.all.back().part = layer_ ? std::to_string(*layer_) : "";
}

std::string Ledger::block_of(std::string_view name) const {
  const std::string inner = within_layer(name);
  return fmt::format("{} {}", layer_.value_or(-1), inner.substr(0, inner.find('.')));
}

void Ledger::add_missing(const std::string& name, const Grounds& grounds) {
  if (!is_whole()) return;
  const std::size_t position = out_.all.size();
  add_presence("missing-weight", name, within_layer(name), {.file = path()}, grounds);
  if (layer_ && out_.all.size() > position) lacking_blocks_.emplace(block_of(name), position);
}

void Ledger::add_left_over(const StoredTensor& tensor, const Grounds& grounds) {
  // A block of another kind, or under other names, is one mistake and not two.
  if (const auto lacking = lacking_blocks_.find(block_of(tensor.name));
      lacking != lacking_blocks_.end()) {
    std::vector<std::string>& notes = out_.all[lacking->second].mismatch->finding.notes;
    if (said_.insert(lacking->first).second)
      notes.push_back(fmt::format(
          "the layer has others that the loader does not take, such as `{}`", tensor.weight->name));
    return;
  }
  add_presence("leftover-weight", std::string(tensor.name), tensor.weight->name,
               tensor.weight->origin, grounds);
}

void Ledger::add_finding(Finding finding, const std::string& subject) {
  if (!said_.insert(finding.rule + subject).second) return;
  lacks_key_ = lacks_key_ || finding.rule == "missing-key";
  const Compared what{finding.rule, subject};
  out_.add(Comparison::Kind::other, what, Mismatch{.finding = std::move(finding)});
}

void Ledger::leave_undecided(const std::string& name, const Trace& trace) {
  const std::string subject = subject_of(name);
  if (said_.insert(subject).second) undecided_.emplace_back(subject, trace);
}

void Ledger::leave_packed(const StoredTensor& tensor) {
  const std::string subject = subject_of(std::string(module_of(tensor.name)) + ".weight");
  if (said_.insert(subject).second) out_.leave_packed(subject, *tensor.weight, path());
}

void Ledger::leave_out(const std::string& name, const std::string& reason) {
  if (said_.insert(name).second)
    out_.unchecked.emplace_back(unmodelled(name, reason, Origin{.file = path()})).within = path();
}

void Ledger::word(const std::string& rule, const Extent& extent) {
  const bool is_missing = rule == "missing-weight";
  const std::string layers = extent.layers.empty() ? "" : " in " + numbered("layer", extent.layers);
  const std::string message =
      is_missing
          ? fmt::format("{} has no `{}`{}", path(), extent.first_name, layers)
          : fmt::format(
                "`{}` is stored, but a {} model with these hyperparameters has no such tensor",
                extent.first_name, checkpoint_.manifest.name);
  const bool is_told = extent.tensor_count == (is_missing ? std::ssize(extent.comparisons) : 1);
  for (const std::size_t position : extent.comparisons) {
    Mismatch& mismatch = *out_.all[position].mismatch;
    mismatch.finding.message = message;
    if (!is_told) {
      mismatch.finding.notes.push_back(fmt::format("{} such tensors are {}{}", extent.tensor_count,
                                                   is_missing ? "missing" : "left over",
                                                   is_missing ? "" : layers));
    }
    if (is_missing && !mismatch.trace.keys.empty())
      mismatch.finding.notes.emplace_back("if the config is right, export the model again");
    // A key that divides the layers into kinds is likely to be one end of the run that is wrong.
    if (!mismatch.found.is_known() && !extent.layers.empty() &&
        contains(mismatch.trace.indices, "layer")) {
      mismatch.computed = extent.layers.front();
      mismatch.found = extent.layers.back() + 1;
    }
  }
}

void Ledger::add_misnaming(const MisnamedTensors& tensors) {
  const Misnaming& misnaming = *tensors.first->misnaming;
  const Weight& weight = *tensors.first->weight;
  const bool is_stray = misnaming.meant.size() <= 1;
  const std::string fault =
      misnaming.stored.empty() ? fmt::format("without `{}`", misnaming.meant)
      : is_stray               ? fmt::format("with a stray `{}`", misnaming.stored)
                 : fmt::format("with `{}` in place of `{}`", misnaming.stored, misnaming.meant);
  const std::string cure =
      misnaming.stored.empty() ? fmt::format("put `{}` before", misnaming.meant)
      : misnaming.meant.empty()
          ? fmt::format("remove `{}` from", misnaming.stored)
          : fmt::format("replace `{}` with `{}` in", misnaming.stored, misnaming.meant);
  add_finding(
      {.rule = "misnamed-weight",
       .message = fmt::format("{} names {} {}", path(), counted(tensors.count, "tensor"), fault),
       .labels = {{weight.origin, ""}},
       .notes = {fmt::format("`{}` is stored where the loader looks for `{}`", weight.name,
                             tensors.first->name)},
       .fix = {cure + " the names, or unwrap the model before saving it"}},
      fmt::format("`{}` in {}", misnaming.stored, path()));
}

void Ledger::close() {
  for (const auto& [which, extent] : extents_) word(which.first, extent);
  for (const auto& [stored, tensors] : misnamed_) add_misnaming(tensors);
  if (lacks_key_) return;
  for (const auto& [subject, trace] : undecided_) out_.leave_open(subject, trace);
}

}  // namespace kvcontract
