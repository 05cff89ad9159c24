#include "properties/cases/step_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "properties/oracle/cache_model.h"

namespace kvcontract {
namespace {

struct StepForm {
  bool has_sequence;
  bool has_amount;
  std::string_view phrase;  // of the sequence, the amount, and the amount as tokens
};

// In the order of the methods.
constexpr StepForm step_forms[] = {{true, false, "allocate {0}"},
                                   {true, true, "append {2} to {0}"},
                                   {true, true, "fork {0} into sequence {1}"},
                                   {true, false, "free {0}"},
                                   {true, true, "roll {2} out of {0}"},
                                   {false, true, "resize the batch to {1}"},
                                   {false, false, "read"},
                                   {false, false, "attend"}};
static_assert(std::size(step_forms) == std::size(method_names));

const StepForm& form_of(Method method) { return step_forms[static_cast<int>(method)]; }

std::optional<CacheStep> parse_step(std::string_view word) {
  const std::vector<std::string_view> parts = split(word, ':');
  if (parts.empty()) return std::nullopt;
  const auto* name = std::find(std::begin(method_names), std::end(method_names), parts[0]);
  if (name == std::end(method_names)) return std::nullopt;
  CacheStep step{static_cast<Method>(name - method_names)};
  const StepForm& form = form_of(step.method);
  if (form.has_sequence && parts.size() > 1) {
    step.sequence = parse_integer(parts[1]).value_or(every_sequence);
  }
  if (form.has_amount) step.amount = parse_integer(parts.back()).value_or(0);
  if (form.has_sequence && !counts_tokens(step) && step.sequence == every_sequence)
    return std::nullopt;
  // Printing the step must give the same text, which rejects missing and extra parts.
  return step_word(step) == word ? std::optional(step) : std::nullopt;
}

}  // namespace

std::string step_word(const CacheStep& step) {
  std::string word(name_of(step.method));
  if (form_of(step.method).has_sequence) {
    word += step.sequence == every_sequence ? ":all" : fmt::format(":{}", step.sequence);
  }
  return form_of(step.method).has_amount ? fmt::format("{}:{}", word, step.amount) : word;
}

std::vector<std::string> step_words(const std::vector<CacheStep>& steps) {
  std::vector<std::string> words(steps.size());
  std::transform(steps.begin(), steps.end(), words.begin(), step_word);
  return words;
}

std::optional<std::vector<CacheStep>> parse_steps(std::string_view text) {
  std::vector<CacheStep> steps;
  for (const std::string_view word : split(text, '+')) {
    const std::optional<CacheStep> step = parse_step(word);
    if (!step) return std::nullopt;
    steps.push_back(*step);
  }
  return steps;
}

std::string step_phrase(const CacheStep& step) {
  const std::string sequence = step.sequence == every_sequence
                                   ? "every sequence"
                                   : fmt::format("sequence {}", step.sequence);
  return fmt::format(fmt::runtime(form_of(step.method).phrase), sequence, step.amount,
                     counted(step.amount, "token"));
}

}  // namespace kvcontract
