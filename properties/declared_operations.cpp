#include "properties/declared_operations.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "contracts/shapes.h"

namespace kvcontract {
namespace {

constexpr std::int64_t longest_meant_axis = 6;
constexpr std::int64_t longest_other_axis = 3;

// A dense tensor whose entries start as 1, 2, 3...
struct Numbered {
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> entries;

  bool operator==(const Numbered&) const = default;

  // How many entries one step along the axis spans.
  std::int64_t stride(std::size_t axis) const {
    return std::accumulate(shape.begin() + static_cast<std::ptrdiff_t>(axis) + 1, shape.end(),
                           std::int64_t{1}, std::multiplies());
  }

  // Positions past the end of the axis are zeros.
  Numbered slice(std::size_t axis, std::int64_t first, std::int64_t count) const {
    Numbered part{shape, {}};
    part.shape[axis] = count;
    const std::int64_t step = stride(axis);
    for (std::int64_t outer = 0; outer < std::ssize(entries); outer += shape[axis] * step) {
      for (std::int64_t at = first * step; at < (first + count) * step; ++at) {
        part.entries.push_back(at < shape[axis] * step ? entries[outer + at] : 0);
      }
    }
    return part;
  }

  std::string text() const {
    return fmt::format("{} holding {}", to_string(Shape(shape.begin(), shape.end())),
                       Value(Value::List(entries.begin(), entries.end())).literal());
  }
};

Numbered cut_and_joined(const Numbered& whole, std::size_t cut_axis, std::size_t join_axis,
                        std::int64_t chunk_length) {
  std::vector<Numbered> chunks;
  for (std::int64_t first = 0; first < whole.shape[cut_axis]; first += chunk_length) {
    chunks.push_back(
        whole.slice(cut_axis, first, std::min(chunk_length, whole.shape[cut_axis] - first)));
  }
  Numbered joined{chunks[0].shape, {}};
  const std::int64_t outer_count =
      std::ssize(chunks[0].entries) / (chunks[0].shape[join_axis] * chunks[0].stride(join_axis));
  for (std::size_t chunk = 1; chunk < chunks.size(); ++chunk)
    joined.shape[join_axis] += chunks[chunk].shape[join_axis];
  for (std::int64_t outer = 0; outer < outer_count; ++outer) {
    for (const Numbered& chunk : chunks) {
      const std::int64_t run = std::ssize(chunk.entries) / outer_count;
      joined.entries.insert(joined.entries.end(), chunk.entries.begin() + outer * run,
                            chunk.entries.begin() + (outer + 1) * run);
    }
  }
  return joined;
}

Numbered operated(const std::string& operation, const Numbered& before, std::size_t used_axis,
                  std::size_t meant_axis, std::int64_t amount) {
  if (operation == "roll") return before.slice(used_axis, amount, before.shape[used_axis]);
  if (operation == "chunk") return cut_and_joined(before, used_axis, meant_axis, amount);
  if (operation == "join") return cut_and_joined(before, meant_axis, used_axis, amount);
  return before.slice(used_axis, 0, std::min(amount, before.shape[used_axis]));
}

std::optional<Finding> smallest_failure(const std::string& operation, const OperationTarget& target,
                                        const Form& form, std::int64_t& case_count) {
  const auto rank = std::ssize(form.axes);
  const std::int64_t used = target.position < 0 ? target.position + rank : target.position;
  const auto meant = std::find_if(form.axes.begin(), form.axes.end(),
                                  [&](const auto& axis) { return axis[0].text == target.axis; }) -
                     form.axes.begin();
  if (used < 0 || used >= rank || meant == rank || rank > 8 || target.rank.value_or(rank) != rank) {
    return Finding{
        .message = fmt::format("{} cannot run on `{}` [{}]", operation, target.tensor, form.text),
        .notes = {"`kvcontract check` says why"},
        .failing_case = Value::Map{{"operation", operation}, {"seq_lens", Value::List{1}}}};
  }
  for (std::int64_t other = 1; other <= longest_other_axis; ++other) {
    for (std::int64_t length = 2; length <= longest_meant_axis; ++length) {
      Numbered before{std::vector<std::int64_t>(rank, other), {}};
      before.shape[meant] = length;
      before.entries.resize(before.shape[0] * before.stride(0));
      std::iota(before.entries.begin(), before.entries.end(), 1);
      for (std::int64_t amount = 1; amount < length; ++amount) {
        const Numbered wanted = operated(operation, before, meant, meant, amount);
        const Numbered got = operated(operation, before, used, meant, amount);
        ++case_count;
        if (got == wanted) continue;
        return Finding{
            .message = fmt::format("{} by {} leaves the wrong contents in `{}` [{}]", operation,
                                   amount, target.tensor, form.text),
            .expected = Value::List(wanted.entries.begin(), wanted.entries.end()),
            .actual = Value::List(got.entries.begin(), got.entries.end()),
            .notes = {"before:    " + before.text(), "should be: " + wanted.text(),
                      "is:        " + got.text(),
                      fmt::format("it acts on `{}`, and is meant for `{}`", form.axes[used][0].text,
                                  target.axis)},
            .failing_case = Value::Map{
                {"operation", operation}, {"seq_lens", Value::List{length}}, {"amount", amount}}};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::int64_t run_declared_operations(const Deployment& deployment, Report& report) {
  std::int64_t case_count = 0;
  Binding binding(deployment);
  RuntimeScope& runtime = binding.runtime;
  for (const CacheOperation& operation : deployment.runtime->operations) {
    runtime.in_case({}, [&] {
      if (runtime.holds(operation.when) != true) return;
      report.compared.push_back({"operation-contents", operation.name});
      for (const OperationTarget& target : operation.targets) {
        const auto forms =
            possible_forms(runtime, deployment.runtime->find_tensor(target.tensor)->forms);
        auto finding = forms.empty()
                           ? std::nullopt
                           : smallest_failure(operation.name, target, *forms.back(), case_count);
        if (!finding) continue;
        finding->rule = "operation-contents";
        finding->severity = operation.advice.severity;
        finding->fix = runtime.render(operation.advice.fix);
        report.findings.push_back(std::move(*finding));
        return;
      }
    });
  }
  return case_count;
}

}  // namespace kvcontract
