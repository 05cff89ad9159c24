#include "campaign/declared_operations.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/error.h"
#include "language/shapes.h"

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
        const Numbered wanted = operation == "chunk" || operation == "join"
                                    ? before
                                    : operated(operation, before, meant, meant, amount);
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

// On rows of two entries, since what becomes of one depends only on it and on the row's largest.
std::optional<Finding> smallest_loss(Scope& scope, const std::string& operation,
                                     const RoundTrip& trip, std::int64_t& case_count) {
  constexpr int steps = 100;
  constexpr double slack = 1 + 1e-9;  // for the rounding of the expressions themselves
  for (const double magnitude : {1.0, 0.003, 700.0}) {
    for (int step = 0; step <= 2 * steps; ++step) {
      const double value = magnitude * (step % 2 == 0 ? -step / 2 : step / 2 + 1) / steps;
      const Local largest{"largest", magnitude};
      const Local entry{"entry", value, &largest};
      const Local stored{"stored", scope.evaluate(trip.stored, &entry), &entry};
      const Value restored = scope.evaluate(trip.restored, &stored);
      const Value within = scope.evaluate(trip.within, &entry);
      if (!restored.is_number() || !within.is_number()) {
        const Expression& culprit = restored.is_number() ? trip.within : trip.restored;
        throw InputError(culprit.origin(), "this gives no number");
      }
      ++case_count;
      if (std::abs(restored.real() - value) <= within.real() * slack) continue;
      return Finding{
          .message = fmt::format("after {} and back, the row [{:g}, {:g}] has {:g} for {:g}",
                                 operation, value, magnitude, restored.real(), value),
          .expected = value,
          .actual = restored,
          .notes = {fmt::format("it is stored as {}, and may move by {:g}", stored.value.plain(),
                                within.real())},
          .failing_case = Value::Map{{"operation", operation},
                                     {"seq_lens", Value::List{1}},
                                     {"row", Value::List{value, magnitude}}}};
    }
  }
  return std::nullopt;
}

std::optional<Finding> first_failure(RuntimeScope& runtime, const CacheOperation& operation,
                                     std::int64_t& case_count) {
  std::optional<Finding> finding;
  for (const OperationTarget& target : operation.targets) {
    const auto forms =
        possible_forms(runtime, runtime.contract().find_tensor(target.tensor)->forms);
    if (finding || forms.empty()) continue;
    finding = smallest_failure(operation.name, target, *forms.back(), case_count);
  }
  if (finding || !operation.round_trip) return finding;
  return smallest_loss(runtime, operation.name, *operation.round_trip, case_count);
}

}  // namespace

std::int64_t run_declared_operations(const Deployment& deployment, Report& report) {
  std::int64_t case_count = 0;
  const Resolved resolved(deployment);
  RuntimeScope& runtime = resolved.runtime();
  for (const CacheOperation& operation : deployment.runtime->operations) {
    bool ran = false;
    std::optional<Finding> finding;
    const auto run = [&] {
      if (finding || runtime.holds(operation.when) != true) return;
      ran = true;
      finding = first_failure(runtime, operation, case_count);
      if (finding) finding->fix.text = runtime.render(operation.advice.fix);
    };
    // A tensor's axes are in one order in every layer, but a code may differ between them.
    if (operation.round_trip) {
      runtime.for_each_case(run);
    } else {
      runtime.in_case({}, run);
    }
    if (ran) report.compared.push_back({"operation-contents", operation.name});
    if (!finding) continue;
    finding->rule = "operation-contents";
    finding->severity = operation.advice.severity;
    report.findings.push_back(std::move(*finding));
  }
  return case_count;
}

}  // namespace kvcontract
