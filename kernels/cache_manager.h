// The interface to code that keeps a cache from one call to the next: it owns the memory, and
// knows where each sequence lies in it. docs/kernel-interface.md says what each method does.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string_view>
#include <vector>

#include "kernels/status.h"
#include "kernels/views.h"

namespace kvcontract {

enum class Method { allocate, append, fork, free, roll, resize, read, attend };
inline constexpr std::string_view method_names[] = {"allocate", "append", "fork", "free",
                                                    "roll",     "resize", "read", "attend"};

inline std::string_view name_of(Method which) { return method_names[static_cast<int>(which)]; }

// One layer on one rank.
struct CacheSizes {
  std::int64_t query_heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t key_length = 0;
  std::int64_t value_length = 0;
  std::int64_t block_size = 0;
  std::int64_t num_blocks = 0;   // enough, even if no page is shared
  std::int64_t batch_size = 0;   // sequences are numbered below it
  std::int64_t max_seq_len = 0;  // none is longer
  std::int64_t window = 0;  // `attend` sees this many tokens, and `read` need give no more; or 0
  Element cache_element = Element::f32;
  Element query_element = Element::f32;
};

// Every call is valid. Arrays are dense, and what is passed in is exact in the query's element.
struct CacheCall {
  Method method = Method::read;
  std::vector<std::int64_t> sequences;  // for fork, the parent and the child; for resize, none
  std::int64_t amount = 0;              // tokens to append, roll or read; or the new batch size

  // Append gives [sequences, amount, kv_heads, length]; read fills in [tokens, kv_heads, length].
  std::vector<float> key;
  std::vector<float> value;
  std::vector<float> query;   // [sequences, query_heads, key_length]
  std::vector<float> output;  // attend fills in [sequences, query_heads, value_length]
};

using CacheManager = std::function<Status(CacheCall&)>;

// Gives a pool of that many blocks, which lives as long as the manager and holds stale numbers.
using PoolSource = std::function<Cache(std::int64_t num_blocks)>;

struct CacheClass {
  // With `allocate` it is paged, and sequences come and go. Without, it is contiguous: it starts
  // with `batch_size` empty sequences, of one block each, which advance together.
  std::set<Method> methods;
  std::function<CacheManager(const CacheSizes&, const PoolSource&)> make;
};

}  // namespace kvcontract
