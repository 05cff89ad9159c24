// An input is a case's replay text, so a corpus can be read, and a crash file is a replay file.
// A custom mutator changes cases rather than bytes.
#include "fuzz/kernel_fuzzer.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "core/error.h"
#include "properties/cases/replay.h"
#include "properties/oracle/cache_model.h"
#include "properties/search.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);
extern const char* const kvcontract_fuzzed_operation;

namespace kvcontract {
namespace {

struct FuzzTarget : FuzzedKernels {
  std::vector<Topic> topics;
};

bool is_wanted_in(const Space& space, const Case& test) {
  // Sanitizers and coverage make a case ten times as slow.
  if (!why_malformed(test).empty() || work_of(test) > 16 * space.usual_work) return false;
  return keeps_to(space, test) && why_unrunnable(test, space.layouts).empty();
}

// Otherwise every input would be passed over, and the run would look like a pass.
void require_a_case(const FuzzTarget& target) {
  SeededChoices choices(0, 0);
  for (int attempt = 0; attempt < 64; ++attempt) {
    const Drawn drawn = draw_case(target.space, target.topics[0], choices);
    if (!drawn.test) throw InputError({}, "no case fits: " + drawn.refusal);
    if (is_wanted_in(target.space, *drawn.test)) return;
  }
  throw InputError({}, "SET makes every case too large, or does not apply to this operation");
}

const FuzzTarget& fuzz_target() {
  static const FuzzTarget target = []() -> FuzzTarget {
    try {
      FuzzTarget made{fuzzed_kernels()};
      made.space.fix("operation", {kvcontract_fuzzed_operation});
      std::erase_if(made.implementations, [&](const Implementation& each) {
        return topics_of(made.space, each).empty();
      });
      if (made.implementations.empty()) throw InputError({}, "no kernel provides the operation");
      made.topics = topics_of(made.space, made.implementations[0]);
      require_a_case(made);
      return made;
    } catch (const InputError& error) {
      std::cerr << "kvcontract: " << error.what() << '\n';
      std::_Exit(2);
    }
  }();
  return target;
}

// libFuzzer counts inputs, and would pass a kernel that declined them all.
struct Tally {
  std::int64_t tested = 0;
  std::int64_t declined = 0;

  ~Tally() {
    std::cerr << "kvcontract: " << tested << " tested, " << declined << " declined\n";
    if (tested == 0 && declined > 0) std::_Exit(2);
  }
};

bool is_wanted(const Case& test) { return is_wanted_in(fuzz_target().space, test); }

std::optional<Case> case_in(const std::uint8_t* data, std::size_t size) {
  try {
    const Case test = parse_replay({reinterpret_cast<const char*>(data), size}, {});
    return is_wanted(test) ? std::optional(test) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;  // an empty corpus starts with inputs that are no cases
  }
}

std::int64_t nudged(std::int64_t number, Choices& choices) {
  constexpr std::int64_t most = 1 << 16;
  if (choices.one_in(3)) return choices.between(0, 2 * number + 2);
  // libFuzzer's own mutations know the constants that the kernel compares its sizes with.
  for (int attempt = choices.one_in(2) ? 16 : 0; attempt > 0; --attempt) {
    std::int64_t other = number;
    LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(&other), sizeof other, sizeof other);
    if (other != number && other >= 0 && other <= most) return other;
  }
  return number == 0 ? 1 : number + choices.one_of({-1, 1});
}

// Changes one thing in `test`: a size to a near one, or any field to what `donor` has.
Case changed(Case test, const Case& donor, Choices& choices) {
  constexpr std::int64_t Case::*sizes[] = {
      &Case::query_heads, &Case::kv_heads, &Case::key_length, &Case::value_length,
      &Case::block_size,  &Case::window,   &Case::amount};
  Sequence& sequence = test.sequences[choices.below(test.sequences.size())];
  std::int64_t& size = choices.one_in(3)
                           ? (choices.one_in(3) ? sequence.query_len : sequence.seq_len)
                           : test.*choices.among(sizes);
  if (choices.one_in(12)) {
    test.sequences.push_back(donor.sequences[0]);
  } else if (choices.one_in(3)) {
    const Field field = choices.among(case_fields());
    field.set(test, field.get(donor));
  } else {
    size = nudged(size, choices);
  }
  test.block_size = std::max<std::int64_t>(test.block_size, 1);
  if (!test.steps.empty() && !donor.steps.empty()) {
    const auto place = test.steps.begin() + choices.between(1, std::ssize(test.steps));
    if (choices.one_in(2)) test.steps.insert(place, choices.among(donor.steps));
    test.steps = summary_of_steps(test).steps;
    test.sequences = summary_of_steps(test).sequences;
  }
  test.num_blocks = std::max(test.num_blocks, test.pages_needed());
  return test;
}

std::optional<Case> mutated(const std::optional<Case>& parent, Choices& choices) {
  const FuzzTarget& target = fuzz_target();
  std::optional<Case> donor = draw_case(target.space, choices.among(target.topics), choices).test;
  if (!parent || !donor || choices.one_in(8)) return donor;
  std::set<Feature> allowed = target.space.features;
  allowed.merge(features_of(*donor));
  for (int attempt = 0; attempt < 16; ++attempt) {
    Case child = changed(*parent, *donor, choices);
    if (child == *parent || !is_wanted(child)) continue;
    const std::set<Feature> used = features_of(child);
    if (std::includes(allowed.begin(), allowed.end(), used.begin(), used.end())) return child;
  }
  return donor;
}

}  // namespace
}  // namespace kvcontract

// Before the first input, or libFuzzer would blame it for a bad setting.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  kvcontract::fuzz_target();
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned int seed) {
  using namespace kvcontract;
  SeededChoices choices(seed, 0);
  const std::optional<Case> child = mutated(case_in(data, size), choices);
  const std::string text = child ? replay_text(*child) + '\n' : "";
  if (text.empty() || text.size() > max_size) return size;
  std::copy(text.begin(), text.end(), data);
  return text.size();
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace kvcontract;
  static Tally tally;
  const std::optional<Case> test = case_in(data, size);
  if (!test) return 0;
  for (const Implementation& each : fuzz_target().implementations) {
    const Outcome outcome = check_case(each, *test, fuzz_target().space.layouts);
    ++(outcome.kind == Outcome::Kind::declined ? tally.declined : tally.tested);
    if (!outcome.violated()) continue;
    Counterexample failure{*test, outcome, *test};
    std::cerr << each.name << ": " << to_string(failure) << '\n';
    shrink(failure, each, fuzz_target().space, 10);
    std::cerr << "shrunk: " << to_string(failure) << '\n';
    std::abort();
  }
  return 0;
}
