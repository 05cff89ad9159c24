// How fast the properties run, which mistakes they catch, and whether they accuse sound kernels.
// Times are processor time on one thread. It exits 1 on a miss or a false alarm.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "bench/fixed_grid.h"
#include "core/text.h"
#include "kernels/reference.h"
#include "properties/mistakes/recognise.h"
#include "properties/test_search.h"

namespace kvcontract {
namespace {

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void print_speed(std::string_view label, Space space, std::int64_t cases) {
  space.fix("operation", {"decode"});
  const double start = processor_seconds();
  const SearchResult result = search(reference_implementation(), space, {.cases = cases});
  fmt::print("{:<28} {:>6.0f} cases/s, up to {} tokens\n", label,
             static_cast<double>(result.cases()) / (processor_seconds() - start),
             result.reach.sizes.at("seq_len").most);
}

void measure_speed() {
  Space small;
  small.longest_sequence = 64;
  small.fix("attention_head_count", {4}).fix("key_length", {16}).fix("value_length", {16});
  Space llama;
  llama.fix("attention_head_count", {32}).fix("attention_head_count_kv", {8});
  llama.fix("key_length", {128}).fix("value_length", {128});
  print_speed("decode, small cases", small, 8000);
  print_speed("decode, default cases", {}, 4000);
  print_speed("decode, Llama 3 8B's heads", llama, 1100);
}

std::string sizes_of(const Case& test) {
  std::vector<std::string> lengths;
  for (const Sequence& each : test.sequences) lengths.push_back(std::to_string(each.seq_len));
  return fmt::format("{}/{} {} {} {}", test.query_heads, test.kv_heads, test.key_length,
                     test.block_size, join(lengths, "+"));
}

struct Score {
  std::int64_t caught = 0;
  std::int64_t named = 0;
  double slowest_seconds = 0;
  Case largest;
};

Score score(const KernelMistake& known, std::int64_t seeds) {
  const Implementation mutant = imitation(known.mistake);
  const Space space = space_to_show(known);
  Score total;
  for (std::int64_t seed = 0; seed < seeds; ++seed) {
    const double start = processor_seconds();
    const auto note_time = [&](const SearchResult&) {
      total.slowest_seconds = std::max(total.slowest_seconds, processor_seconds() - start);
    };
    const auto failure =
        search(mutant, space,
               {.seed = static_cast<std::uint64_t>(seed), .seconds = 10, .progress = note_time})
            .failure;
    if (!failure) continue;
    if (total.caught++ == 0 || work_of(failure->test) > work_of(total.largest))
      total.largest = failure->test;
    const auto matches = matching_mistakes(mutant, space, *failure);
    if (matches == std::vector{known.description}) ++total.named;
  }
  return total;
}

bool measure_mutants(std::int64_t seeds) {
  fmt::print("{:>6} {:>8} {:>5}  {:<22} {:<6} mistake\n", "caught", "slowest", "named",
             "largest: H/Hkv D B L", "grid");
  std::int64_t always_caught = 0;
  std::int64_t caught_by_grid = 0;
  for (const KernelMistake& known : known_mistakes()) {
    const Score result = score(known, seeds);
    const bool grid_catches = !passes_fixed_grid(imitation(known.mistake));
    always_caught += result.caught == seeds ? 1 : 0;
    caught_by_grid += grid_catches ? 1 : 0;
    fmt::print("{:>3}/{:<2} {:>6.3f} s {:>5}  {:<22} {:<6} {}\n", result.caught, seeds,
               result.slowest_seconds, result.named,
               result.caught > 0 ? sizes_of(result.largest) : "",
               grid_catches ? "caught" : "missed", known.description);
    std::fflush(stdout);
  }
  const bool grid_is_fair = passes_fixed_grid(imitation(Mistake::none));
  fmt::print("of {} mistakes, the properties catch {} on every seed, and the fixed grid {}{}\n",
             known_mistakes().size(), always_caught, caught_by_grid,
             grid_is_fair ? "" : " (but the grid fails a sound kernel too)");
  return always_caught == std::ssize(known_mistakes()) && grid_is_fair;
}

bool measure_sound(std::int64_t cases) {
  bool quiet = true;
  std::uint64_t seed = 0;
  for (const Design& design : sound_designs()) {
    const SearchResult result = search(imitation(Mistake::none, design), space_for(design),
                                       {.seed = seed++, .cases = cases});
    fmt::print("{:<16} {} in {} cases\n", design.name,
               result.failure ? "ALARM: " + to_string(*result.failure) : "no alarm",
               result.cases());
    std::fflush(stdout);
    quiet = quiet && !result.failure;
  }
  return quiet;
}

}  // namespace
}  // namespace kvcontract

int main(int argc, char** argv) {
  using namespace kvcontract;
  const std::string_view part = argc > 1 ? argv[1] : "";
  const auto count = [&](std::int64_t usual) {
    return argc > 2 ? parse_integer(argv[2]).value_or(0) : usual;
  };
  if (argc > 3 || count(1) < 1 ||
      (argc > 1 && part != "speed" && part != "mutants" && part != "sound")) {
    fmt::print(stderr, "Usage: scripts/bench fuzz [speed | mutants [SEEDS] | sound [CASES]]\n");
    return 2;
  }
  bool good = true;
  if (part.empty() || part == "speed") measure_speed();
  if (part.empty() || part == "mutants") good = measure_mutants(count(10));
  if (part.empty() || part == "sound") good = measure_sound(count(2000)) && good;
  return good ? 0 : 1;
}
