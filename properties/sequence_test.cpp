#include <gtest/gtest.h>

#include <map>
#include <utility>

#include "core/error.h"
#include "kernels/reference.h"
#include "properties/cases/block_managers.h"
#include "properties/cases/replay.h"
#include "properties/mistakes/imitation.h"
#include "properties/search.h"

namespace kvcontract {
namespace {

Space sequence_space(Space space = {}) {
  space.usual_work = 0x1p15;
  space.fix("operation", {"sequence"}).fix("attention_head_count", {1, 2, 4});
  return space.fix("key_length", {1, 2, 8}).fix("value_length", {1, 2, 8});
}

enum class Slip {
  none,
  fork_not_counted,
  no_copy_before_write,
  copy_keeps_its_count,
  free_ignores_sharers,
  free_leaks,
  roll_leaks,
  roll_drops_newest,
  length_outlives_free,
};

// A paged cache of plain vectors, which shares no code with our own.
class ToyPages {
 public:
  ToyPages(const CacheSizes& sizes, Slip slip) : sizes_(sizes), slip_(slip) {}

  Status operator()(CacheCall& call) {
    const std::int64_t first = call.sequences[0];
    if (call.method == Method::fork) {
      tables_[call.sequences[1]] = tables_[first];
      lengths_[call.sequences[1]] = lengths_[first];
      for (const auto page : tables_[first])
        users_[page] += slip_ == Slip::fork_not_counted ? 0 : 1;
    } else if (call.method == Method::free) {
      for (const auto page : std::exchange(tables_[first], {})) {
        if (slip_ != Slip::free_leaks) --users_[page];
        if (slip_ == Slip::free_ignores_sharers) users_[page] = 0;
      }
      if (slip_ != Slip::length_outlives_free) lengths_[first] = 0;
    } else if (call.method == Method::roll) {
      for (const auto sequence : call.sequences) roll(sequence, call.amount);
    } else if (call.method == Method::append) {
      for (std::int64_t row = 0; row < std::ssize(call.sequences) * call.amount; ++row) {
        if (!append(call.sequences[row / call.amount], call, row))
          return {Status::Kind::failed, "out of pages"};
      }
    } else if (call.method == Method::read) {
      read(first, call);
    }
    return {};
  }

 private:
  struct Token {
    std::vector<float> key;
    std::vector<float> value;
  };

  void roll(std::int64_t sequence, std::int64_t tokens) {
    std::vector<std::int64_t>& table = tables_[sequence];
    lengths_[sequence] -= tokens;
    for (; tokens > 0 && !table.empty(); tokens -= sizes_.block_size) {
      const auto dropped = slip_ == Slip::roll_drops_newest ? table.end() - 1 : table.begin();
      if (slip_ != Slip::roll_leaks) --users_[*dropped];
      table.erase(dropped);
    }
  }

  bool append(std::int64_t sequence, const CacheCall& call, std::int64_t row) {
    std::vector<std::int64_t>& table = tables_[sequence];
    const std::int64_t slot = lengths_[sequence]++ % sizes_.block_size;
    const bool opens = slot == 0 || table.empty();
    if (opens || (users_[table.back()] > 1 && slip_ != Slip::no_copy_before_write)) {
      std::int64_t page = 0;
      while (users_[page] > 0) ++page;
      if (page >= sizes_.num_blocks) return false;
      users_[page] = 1;
      if (opens) table.push_back(page);
      if (!opens && slip_ != Slip::copy_keeps_its_count) --users_[table.back()];
      pages_[page] = pages_[std::exchange(table.back(), page)];
    }
    const auto row_of = [&](const std::vector<float>& rows, std::int64_t length) {
      const std::int64_t width = sizes_.kv_heads * length;
      return std::vector(rows.begin() + row * width, rows.begin() + (row + 1) * width);
    };
    pages_[table.back()][slot] = {row_of(call.key, sizes_.key_length),
                                  row_of(call.value, sizes_.value_length)};
    return true;
  }

  void read(std::int64_t sequence, CacheCall& call) {
    std::vector<std::int64_t> table = tables_[sequence];
    table.resize(lengths_[sequence] / sizes_.block_size + 1);
    for (std::int64_t token = 0; token < lengths_[sequence]; ++token) {
      const Token& held = pages_[table[token / sizes_.block_size]][token % sizes_.block_size];
      call.key.insert(call.key.end(), held.key.begin(), held.key.end());
      call.value.insert(call.value.end(), held.value.begin(), held.value.end());
    }
  }

  CacheSizes sizes_;
  Slip slip_;
  std::map<std::int64_t, std::vector<std::int64_t>> tables_;
  std::map<std::int64_t, std::int64_t> lengths_;
  std::map<std::int64_t, std::int64_t> users_;
  std::map<std::int64_t, std::map<std::int64_t, Token>> pages_;
};

Implementation toy_pages(Slip slip) {
  using enum Method;
  const auto make = [slip](const CacheSizes& sizes, const PoolSource&) -> CacheManager {
    return ToyPages(sizes, slip);
  };
  return {.name = "toy", .caches = {{{allocate, append, fork, free, roll, read}, make}}};
}

Space unscaled_sequence_space() { return sequence_space().fix("cache_dtype", {"f32", "f16"}); }

// The failure is short, and fails again from its text.
void expect_caught_in(std::size_t most_steps, const Implementation& faulty, std::uint64_t seed) {
  const auto failure =
      search(faulty, unscaled_sequence_space(), {.seed = seed, .cases = 2000}).failure;
  ASSERT_TRUE(failure);
  EXPECT_LE(failure->test.steps.size(), most_steps) << to_string(*failure);
  EXPECT_LE(failure->test.block_size, 3) << to_string(*failure);
  const Case replayed = parse_replay(replay_text(failure->test), {});
  EXPECT_EQ(replayed, failure->test);
  EXPECT_EQ(check_case(faulty, replayed).detail, failure->outcome.detail);
}

TEST(Sequences, OurManagersAgreeWithTheModelThroughEveryKindOfStep) {
  const SearchResult result = search(with_block_managers(reference_implementation()),
                                     sequence_space(space_with_every_feature()), {.cases = 200});
  ASSERT_FALSE(result.failure) << to_string(*result.failure);
  EXPECT_EQ(result.cases(), 200);
  EXPECT_EQ(result.reach.steps.size(), std::size(method_names) + 1);
  for (const auto& [kind, count] : result.reach.steps) EXPECT_GT(count, 10) << kind;
}

TEST(Sequences, AClassIsAskedOnlyForItsOwnMethods) {
  const SearchResult result =
      search(toy_pages(Slip::none), unscaled_sequence_space(), {.cases = 200});
  ASSERT_FALSE(result.failure) << to_string(*result.failure);
  EXPECT_EQ(result.declined(), 0);
  EXPECT_EQ(result.reach.steps.at("attend") + result.reach.steps.at("resize"), 0);

  const Case attends = parse_replay(
      "case-v1,operation=sequence,property=matches-model,steps=allocate:0+append:0:1+attend", {});
  EXPECT_EQ(check_case(toy_pages(Slip::none), attends).detail, "it has no `attend`");
}

TEST(Sequences, AttentionIsPlainWhateverAReplaySays) {
  const Case test = parse_replay(
      "case-v1,operation=sequence,property=matches-model,block_size=4,soft_cap=1,alibi=1,sinks=1,"
      "steps=allocate:0+append:0:3+attend",
      {});
  EXPECT_EQ(check_case(with_block_managers(reference_implementation()), test).kind,
            Outcome::Kind::held);
}

TEST(Sequences, FaultyManagersAreCaughtInFewSteps) {
  // The fewest steps that show each. Shrinking may end in another way to fail, a step longer.
  const std::pair<Slip, std::size_t> shortest[] = {
      {Slip::fork_not_counted, 5},     {Slip::no_copy_before_write, 5},
      {Slip::copy_keeps_its_count, 4}, {Slip::free_ignores_sharers, 6},
      {Slip::free_leaks, 5},           {Slip::roll_leaks, 4},
      {Slip::roll_drops_newest, 4},    {Slip::length_outlives_free, 5}};
  for (const auto& [slip, steps] : shortest) {
    SCOPED_TRACE(static_cast<int>(slip));
    for (std::uint64_t seed = 0; seed < 3; ++seed)
      expect_caught_in(steps + 1, toy_pages(slip), seed);
  }
}

TEST(Sequences, FaultyKernelsAreCaughtUnderASoundManager) {
  Implementation no_copy = reference_implementation();
  no_copy.copy_blocks = [](const CopyBlocks&) { return Status{}; };
  expect_caught_in(5, with_block_managers(no_copy), 0);

  Implementation long_roll = reference_implementation();
  long_roll.roll = [](const Roll& call) {
    return reference_implementation().roll({call.cache, call.shift + 1});
  };
  expect_caught_in(3, with_block_managers(long_roll), 0);

  Implementation no_resize = reference_implementation();
  no_resize.resize = [](const Resize&) { return Status{}; };
  expect_caught_in(3, with_block_managers(no_resize), 0);

  expect_caught_in(3, with_block_managers(imitation(Mistake::last_token_dropped)), 0);
}

TEST(Sequences, StepsThatMakeNoSenseAreRefusedWithTheCause) {
  const std::pair<const char*, const char*> refusals[] = {
      {"steps=", "cannot have"},
      {"steps=allocate", "cannot have"},
      {"steps=allocate:all", "cannot have"},
      {"steps=read:0", "cannot have"},
      {"steps=append:all:x", "cannot have"},
      {"steps=grow:2", "cannot have"},
      {"seed=1", "from 1 to 256 steps"},
      {"steps=allocate:0+allocate:0", "step 2 cannot be `allocate:0`: the new sequence exists"},
      {"steps=allocate:0+fork:0:99999999999", "from 0 to 1023"},
      {"steps=allocate:0+free:1", "no such sequence"},
      {"steps=allocate:0+append:0:2", "need 2 pages"},
      {"steps=allocate:0+append:0:9223372036854775807", "do not fit"},
      {"block_size=2,steps=allocate:0+append:0:2+roll:0:1", "whole pages"},
      {"steps=allocate:0+resize:2", "not resized"},
      {"steps=append:0:1", "advance together"},
      {"steps=append:all:2", "do not fit"},
      {"steps=append:all:1+roll:all:2", "not so many"},
      {"steps=append:all:1+resize:2", "only an empty batch grows"},
      {"num_blocks=2000000000,steps=read", "at most 1024"},
      {"operation=copy,steps=read", "given twice"}};
  EXPECT_THROW(parse_replay("case-v1,operation=copy,property=matches-model,steps=read", {}),
               InputError);
  for (const auto& [fields, cause] : refusals) {
    try {
      parse_replay(std::string("case-v1,operation=sequence,property=matches-model,") + fields, {});
      ADD_FAILURE() << fields;
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace kvcontract
