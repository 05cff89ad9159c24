#include "diagnosis/error_finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "contracts/scope.h"
#include "core/text.h"
#include "diagnosis/ranking.h"

namespace kvcontract {
namespace {

Value sizes_value(const std::vector<std::int64_t>& sizes) {
  return sizes.size() == 1 ? Value(sizes[0]) : Value::List(sizes.begin(), sizes.end());
}

std::string sizes_text(const std::vector<std::int64_t>& sizes) {
  return to_string(Shape(sizes.begin(), sizes.end()));
}

void diagnose_limit(const LoggedError& error, const LayerSizes& layers, Finding& finding) {
  const Expression& value = error.message->value;
  finding.rule = "unsupported-size";
  finding.message = fmt::format("a kernel does not take {} = {}", value.text(), error.left[0]);
  finding.fix =
      "choose another attention back end; `kvcontract check --runtime NAME` lists those that fit";
  Cause cause;
  const Contract none;
  for (const Value::Map& layer : layers.empty() ? LayerSizes(1) : layers) {
    Evaluation evaluation;
    Scope scope(evaluation, none);
    for (const auto& [name, size] : layer) scope.assume(name, size);
    const Evaluation::Tracer trace(evaluation);
    if (scope.evaluate(value) == error.left[0]) cause.confidence = Confidence::certain;
    cause.constraint.clear();
    for (const auto& [name, size] : trace.quantities) cause.constraint.push_back(name);
  }
  if (!layers.empty()) {
    finding.notes.emplace_back(cause.confidence == Confidence::certain
                                   ? "that is the model's own value, so nothing was miscounted"
                                   : "no layer of the model has that value");
  }
  finding.causes = {cause};
}

void describe_readings(const LoggedError& error, const std::vector<Reading>& readings,
                       Finding& finding) {
  const Reading& first = readings[0];
  const std::string& right_side = error.message->sides[first.left_is_right ? 0 : 1];
  const std::string& wrong_side = error.message->sides[first.left_is_right ? 1 : 0];
  finding.expected = sizes_value(first.left_is_right ? error.left : error.right);
  finding.actual = sizes_value(first.left_is_right ? error.right : error.left);
  finding.arithmetic = {{right_side, first.pair.right}, {wrong_side, first.pair.wrong}};
  finding.fix = first.pair.fix;
  const bool is_likely = first.pair.cause.confidence != Confidence::possible;
  if (!first.pair.blames_model) {
    finding.notes.push_back(fmt::format("{}{} agrees with the model, and {} does not",
                                        is_likely ? "" : "on the first reading, ", right_side,
                                        wrong_side));
  }
  bool guesses = false;
  for (const Reading& reading : readings) {
    finding.notes.push_back(
        fmt::format("{}{}{}", finding.causes.empty() ? "" : "or, ",
                    reading.guessed_shards > 0
                        ? fmt::format("with tensor_parallel {}, ", reading.guessed_shards)
                        : "",
                    reading.pair.story));
    finding.causes.push_back(reading.pair.cause);
    guesses = guesses || reading.guessed_shards > 0;
  }
  if (guesses) {
    finding.notes.emplace_back("--set tensor_parallel=N would decide");
  } else if (readings.size() > 1 && !is_likely) {
    finding.notes.emplace_back(
        "the tensor's name would decide: give more of the log, or `kvcontract check` the weights");
  }
}

// With no cause to name, says what each number that differs is.
void describe_numbers(const LoggedError& error, const LayerSizes& layers, Finding& finding) {
  const auto& left = error.left;
  const auto& right = error.right;
  if (left.size() > 1 &&
      std::is_permutation(left.begin(), left.end(), right.begin(), right.end())) {
    finding.notes.emplace_back("the sizes are the same, with the axes in another order");
    return;
  }
  std::set<std::int64_t> said;
  for (const auto& [own, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    for (const std::int64_t size : *own) {
      if (size < 2 || std::count(other->begin(), other->end(), size) > 0 ||
          !said.insert(size).second)
        continue;
      const SizeMeaning meaning = meaning_of(layers, size);
      if (!meaning.text.empty())
        finding.notes.push_back(fmt::format("{} is {}", size, meaning.text));
    }
  }
  finding.notes.emplace_back(
      "no known mistake with this model's cache or attention sizes gives these numbers");
}

}  // namespace

Finding diagnose_error(const LoggedError& error, const LayerSizes& layers) {
  const Message& message = *error.message;
  Finding finding{.rule = "shape-error", .labels = {{error.origin, ""}}};
  if (message.kind == Message::Kind::limit) {
    diagnose_limit(error, layers, finding);
  } else {
    finding.message = fmt::format(
        "{}{} has {}, but {} has {}",
        error.tensor_name.empty() ? "" : fmt::format("for `{}`, ", error.tensor_name),
        message.sides[0], sizes_text(error.left), message.sides[1], sizes_text(error.right));
    const std::vector<Reading> readings = rank_readings(error, layers);
    if (!readings.empty()) describe_readings(error, readings, finding);
    if (readings.empty() && !layers.empty()) describe_numbers(error, layers, finding);
  }
  if (layers.empty())
    finding.fix =
        "give the model's config or GGUF file after the log, to have these numbers explained";
  return finding;
}

}  // namespace kvcontract
