// The simplest model of a cache: which tokens each sequence holds. It has no pages.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "properties/cases/case.h"

namespace kvcontract {

// Tokens are numbered in the order in which they are appended, to whichever sequence.
class CacheModel {
 public:
  // A contiguous cache starts with `num_blocks` sequences, of at most `block_size` tokens.
  CacheModel(const Case& test, bool paged);

  std::string_view why_illegal(const CacheStep& step) const;  // empty if it may come next
  void apply(const CacheStep& step);

  // The sequences that a step reads or changes. Attention leaves out the empty ones.
  std::vector<std::int64_t> targets_of(const CacheStep& step) const;
  std::int64_t length_of(std::int64_t sequence) const;
  std::vector<std::int64_t> tokens_of(std::int64_t sequence) const;
  // Whether a fork left its last page, which has room, to another sequence too.
  bool shares_open_page(std::int64_t sequence) const;

 private:
  struct Stretch {
    std::int64_t first;
    std::int64_t end;
  };

  bool paged_;
  std::int64_t block_size_;
  std::int64_t next_token_ = 0;
  std::map<std::int64_t, std::vector<Stretch>> held_;
};

// Steps are for a paged cache if they begin by allocating, and else for a contiguous one.
inline bool is_paged(const std::vector<CacheStep>& steps) {
  return !steps.empty() && steps[0].method == Method::allocate;
}

inline bool counts_tokens(const CacheStep& step) {
  return step.method == Method::append || step.method == Method::roll;
}

// A summary of what a case's steps do.
struct StepSummary {
  std::string flaw;                  // in the first illegal step
  std::vector<CacheStep> steps;      // the legal ones
  std::vector<Sequence> sequences;   // the most tokens that each holds
  std::int64_t copies_on_write = 0;  // appends to a shared page
  double tokens_moved = 0;           // into, out of and within the cache
  std::int64_t largest_batch_size = 0;
};

StepSummary summary_of_steps(const Case& test);

}  // namespace kvcontract
