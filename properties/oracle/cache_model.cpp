#include "properties/oracle/cache_model.h"

#include <fmt/core.h>

#include <algorithm>

#include "properties/cases/step_text.h"

namespace kvcontract {
namespace {

constexpr std::int64_t most_sequences = 1 << 10;
constexpr std::int64_t most_tokens_held = 1 << 30;
constexpr std::size_t most_steps = 1 << 8;

}  // namespace

CacheModel::CacheModel(const Case& test, bool paged) : paged_(paged), block_size_(test.block_size) {
  if (!paged) apply({Method::resize, every_sequence, std::min(test.num_blocks, most_sequences)});
}

std::vector<std::int64_t> CacheModel::targets_of(const CacheStep& step) const {
  std::vector<std::int64_t> targets;
  for (const auto& [sequence, stretches] : held_) {
    if (step.method == Method::attend && stretches.empty()) continue;
    if (step.sequence == every_sequence || step.sequence == sequence) targets.push_back(sequence);
  }
  return targets;
}

std::int64_t CacheModel::length_of(std::int64_t sequence) const {
  std::int64_t length = 0;
  for (const auto [first, end] : held_.at(sequence)) length += end - first;
  return length;
}

std::vector<std::int64_t> CacheModel::tokens_of(std::int64_t sequence) const {
  std::vector<std::int64_t> tokens;
  for (const auto [first, end] : held_.at(sequence)) {
    for (std::int64_t token = first; token < end; ++token) tokens.push_back(token);
  }
  return tokens;
}

bool CacheModel::shares_open_page(std::int64_t sequence) const {
  if (length_of(sequence) % block_size_ == 0) return false;
  return std::any_of(held_.begin(), held_.end(), [&](const auto& other) {
    return other.first != sequence && !other.second.empty() &&
           other.second.back().end == held_.at(sequence).back().end;
  });
}

std::string_view CacheModel::why_illegal(const CacheStep& step) const {
  const auto why_taken = [&](std::int64_t sequence) -> std::string_view {
    if (sequence < 0 || sequence >= most_sequences) return "sequences are numbered from 0 to 1023";
    return held_.contains(sequence) ? "the new sequence exists already" : "";
  };
  if (!paged_ && step.sequence != every_sequence) {
    return "the sequences of a contiguous cache advance together";
  }
  if (step.method == Method::allocate) return why_taken(step.sequence);
  const std::vector<std::int64_t> targets = targets_of(step);
  if (targets.empty()) return "there is no such sequence";
  if (step.method == Method::fork) return why_taken(step.amount);
  if (step.method == Method::resize) {
    if (paged_) return "a paged cache is not resized";
    if (step.amount < 1 || step.amount > most_sequences || step.amount == std::ssize(held_)) {
      return "a batch is resized to another size, from 1 to 1024";
    }
    return step.amount > std::ssize(held_) && length_of(0) > 0 ? "only an empty batch grows" : "";
  }
  if (!counts_tokens(step)) return {};

  if (step.amount < 1) return "it takes at least one token";
  const bool rolls = step.method == Method::roll;
  if (rolls && paged_ && step.amount % block_size_ != 0) return "a paged cache rolls whole pages";
  const std::int64_t capacity = paged_ ? most_tokens_held : block_size_;
  for (const std::int64_t sequence : targets) {
    if (rolls && step.amount > length_of(sequence)) return "there are not so many tokens";
    if (!rolls && step.amount > capacity - length_of(sequence)) return "the tokens do not fit";
  }
  return {};
}

void CacheModel::apply(const CacheStep& step) {
  if (step.method == Method::allocate) held_[step.sequence] = {};
  if (step.method == Method::fork) held_[step.amount] = held_.at(step.sequence);
  if (step.method == Method::free) held_.erase(step.sequence);
  if (step.method == Method::resize) {
    held_.erase(held_.lower_bound(step.amount), held_.end());
    while (std::ssize(held_) < step.amount) held_.try_emplace(std::ssize(held_));
  }
  for (const std::int64_t sequence : targets_of(step)) {
    std::vector<Stretch>& stretches = held_.at(sequence);
    if (step.method == Method::append) {
      stretches.push_back({next_token_, next_token_ + step.amount});
      next_token_ += step.amount;
    }
    for (std::int64_t rest = step.method == Method::roll ? step.amount : 0; rest > 0;) {
      Stretch& oldest = stretches.front();
      const std::int64_t dropped = std::min(rest, oldest.end - oldest.first);
      rest -= dropped;
      oldest.first += dropped;
      if (oldest.first == oldest.end) stretches.erase(stretches.begin());
    }
  }
}

StepSummary summary_of_steps(const Case& test) {
  const bool paged = is_paged(test.steps);
  if (test.steps.empty() || test.steps.size() > most_steps) {
    return {.flaw = fmt::format("there must be from 1 to {} steps", most_steps)};
  }
  if (!paged && test.num_blocks > most_sequences) {
    return {.flaw = fmt::format("a batch has at most {} sequences", most_sequences)};
  }
  StepSummary summary;
  std::vector<std::int64_t> longest(paged ? 0 : test.num_blocks);
  CacheModel model(test, paged);
  for (const CacheStep& step : test.steps) {
    if (const std::string_view cause = model.why_illegal(step); !cause.empty()) {
      if (summary.flaw.empty()) {
        summary.flaw = fmt::format("step {} cannot be `{}`: {}", summary.steps.size() + 1,
                                   step_word(step), cause);
      }
      continue;
    }
    summary.steps.push_back(step);
    for (const std::int64_t sequence : model.targets_of(step)) {
      const bool appends = step.method == Method::append;
      if (appends && model.shares_open_page(sequence)) ++summary.copies_on_write;
      const bool moves_block =
          !paged && (step.method == Method::roll || step.method == Method::resize);
      summary.tokens_moved += static_cast<double>(appends       ? step.amount
                                                  : moves_block ? test.block_size
                                                                : model.length_of(sequence));
    }
    model.apply(step);
    for (const std::int64_t sequence : model.targets_of({})) {
      if (sequence >= std::ssize(longest)) longest.resize(sequence + 1);
      longest[sequence] = std::max(longest[sequence], model.length_of(sequence));
    }
  }
  summary.largest_batch_size = std::ssize(longest);
  if (!paged) longest.resize(test.num_blocks);
  for (const std::int64_t length : longest) {
    summary.sequences.push_back({length, std::min<std::int64_t>(length, 1)});
  }
  return summary;
}

}  // namespace kvcontract
