#include "properties/shrinking/shrink_steps.h"

#include <algorithm>
#include <map>

#include "properties/oracle/cache_model.h"
#include "properties/shrinking/shrink.h"

namespace kvcontract {
namespace {

using CacheSteps = std::vector<CacheStep>;

// Gives every sequence that a step names to `rename`.
template <class Rename>
CacheSteps renamed(CacheSteps steps, Rename rename) {
  for (CacheStep& step : steps) {
    if (step.sequence != every_sequence) step.sequence = rename(step.sequence);
    if (step.method == Method::fork) step.amount = rename(step.amount);
  }
  return steps;
}

CacheSteps without_steps(CacheSteps steps, std::int64_t first, std::int64_t count = 1) {
  steps.erase(steps.begin() + first, steps.begin() + first + count);
  return steps;
}

void drop_stretches(const CacheSteps& steps, std::vector<CacheSteps>& simpler) {
  const std::set<std::int64_t> counts = numbers_below(std::ssize(steps), 1);
  std::for_each(counts.rbegin(), counts.rend(), [&](std::int64_t count) {
    for (std::int64_t first = std::ssize(steps) - count; first >= 0; first -= count / 4 + 1) {
      simpler.push_back(without_steps(steps, first, count));
    }
  });
}

// Drops a step, and lets another do its work: take its tokens too, or act on other sequences.
void fold_steps(const CacheSteps& steps, std::vector<CacheSteps>& simpler) {
  for (std::int64_t dropped = 0; dropped < std::ssize(steps); ++dropped) {
    const CacheSteps rest = without_steps(steps, dropped);
    for (std::size_t index = 0; index < rest.size(); ++index) {
      if (!counts_tokens(rest[index])) continue;
      if (rest[index].method == steps[dropped].method) {
        simpler.emplace_back(rest)[index].amount += steps[dropped].amount;
      }
      for (std::int64_t sequence = every_sequence; is_paged(steps) && sequence < 3; ++sequence) {
        simpler.emplace_back(rest)[index].sequence = sequence;
      }
    }
  }
}

// The parent takes the place of its child.
void drop_forks(const CacheSteps& steps, std::vector<CacheSteps>& simpler) {
  for (auto fork = steps.begin(); fork != steps.end(); ++fork) {
    if (fork->method != Method::fork) continue;
    const CacheSteps later = renamed({fork + 1, steps.end()}, [&](std::int64_t sequence) {
      return sequence == fork->amount     ? fork->sequence
             : sequence == fork->sequence ? fork->amount
                                          : sequence;
    });
    CacheSteps& joined = simpler.emplace_back(steps.begin(), fork);
    joined.insert(joined.end(), later.begin(), later.end());
  }
}

void lower_sequences(const CacheSteps& steps, std::vector<CacheSteps>& simpler) {
  std::map<std::int64_t, std::int64_t> in_order;
  simpler.push_back(renamed(steps, [&](std::int64_t sequence) {
    return in_order.try_emplace(sequence, std::ssize(in_order)).first->second;
  }));
  for (const auto& named : in_order) {
    for (const std::int64_t lower : numbers_below(named.first, 0)) {
      simpler.push_back(renamed(steps, [&](std::int64_t sequence) {
        return sequence == named.first ? lower : sequence;
      }));
    }
  }
}

// One amount alone, or with those that may depend on it.
void lower_amounts(const CacheSteps& steps, std::vector<CacheSteps>& simpler) {
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (steps[index].method == Method::fork) continue;
    for (const std::int64_t amount : numbers_below(steps[index].amount, 1)) {
      simpler.emplace_back(steps)[index].amount = amount;
      const std::int64_t fewer = steps[index].amount - amount;
      for (CacheStep& each : simpler.emplace_back(steps)) {
        if (counts_tokens(each) && each.amount > fewer) each.amount -= fewer;
      }
    }
  }
}

}  // namespace

std::vector<CacheSteps> simpler_steps(const CacheSteps& steps) {
  constexpr std::size_t most_to_fold = 12;  // the candidates grow with its square
  std::vector<CacheSteps> simpler;
  drop_stretches(steps, simpler);
  drop_forks(steps, simpler);
  lower_sequences(steps, simpler);
  lower_amounts(steps, simpler);
  if (steps.size() <= most_to_fold) fold_steps(steps, simpler);
  return simpler;
}

}  // namespace kvcontract
