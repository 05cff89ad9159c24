// What a native kernel needs for `kvcontract fuzz --kernel lib.so:symbol`. The symbol is a function
//
//   int symbol(const KvcontractCase* call);
//
// with C linkage. docs/kernel-interface.md says what each operation must do.
#ifndef KVCONTRACT_KERNEL_H
#define KVCONTRACT_KERNEL_H

#include <dlpack/dlpack.h>
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

// Later versions only add members at the end, so a kernel works with any version from its own on.
#define KVCONTRACT_CASE_VERSION 2

// What the function returns. Anything else is a failure.
#define KVCONTRACT_OK 0
#define KVCONTRACT_INVALID 22   // the arguments break a rule, and nothing was written
#define KVCONTRACT_DECLINED 77  // they are valid, but this kernel does not support them

#define KVCONTRACT_MESSAGE_BYTES 256

// Type codes of DLPack 1.1, which older headers lack.
#define KVCONTRACT_DL_F8E4M3FN 10
#define KVCONTRACT_DL_F8E4M3FNUZ 11
#define KVCONTRACT_DL_F8E5M2 12
#define KVCONTRACT_DL_F4E2M1 17

#ifdef __cplusplus
#define KVCONTRACT_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define KVCONTRACT_EXPORT __attribute__((visibility("default")))
#endif

// At file scope, this asks for the data of every tensor in the memory of CUDA device 0, with its
// strides and canaries. The device is synchronised after each call.
#define KVCONTRACT_USE_CUDA_MEMORY(symbol) KVCONTRACT_EXPORT const int symbol##_uses_cuda_memory = 1

// At file scope, this says what the kernel accepts, so that cases are made for it:
//
//   KVCONTRACT_ACCEPTS(decode, "cache_dtype=f16 key_length=64,128 block_size=/16 features=window");
#define KVCONTRACT_ACCEPTS(symbol, text) KVCONTRACT_ACCEPTS_EXPANDED(symbol, text)
#define KVCONTRACT_ACCEPTS_EXPANDED(symbol, text) \
  KVCONTRACT_EXPORT const char symbol##_accepts[] = text

// One call. A size is 0, and a tensor is null, if the operation or the case has none. Tensors
// always have strides, which are in elements, and a byte_offset of 0. Nothing outlives the call.
typedef struct KvcontractCase {  // NOLINT(modernize-use-using)
  uint32_t version;
  const char* operation;  // as --op names it
  char* message;          // KVCONTRACT_MESSAGE_BYTES zeros, for the reason of any result but OK

  // Heads are those of one tensor shard.
  int64_t batch_size;
  int64_t attention_head_count;
  int64_t attention_head_count_kv;
  int64_t key_length;
  int64_t value_length;
  int64_t num_blocks;
  int64_t block_size;
  int64_t layer;  // its place on the cache's axis of layers, if there is one

  // The cache, in the runtime's layout. By default: [num_blocks, block_size, KV heads, length].
  // Where K and V are fused in `cache`, the other two are views of this layer's part of it.
  const DLTensor* cache;
  const DLTensor* key_cache;
  const DLTensor* value_cache;
  // An element of a quantised cache means itself times both scales. A 4-bit cache has two lanes: a
  // byte holds two channels, the even one in its low half.
  float key_scale;
  float value_scale;
  const DLTensor* key_scales;  // f32 [num_blocks, block_size, KV heads]
  const DLTensor* value_scales;

  // decode, prefill and mixed. There are sum(query_lens) queries, sequence after sequence.
  const DLTensor* query;        // [queries, query heads, key_length]
  const DLTensor* out;          // [queries, query heads, value_length], to be written
  const DLTensor* log_sum_exp;  // f32 [queries, query heads], base e, to be written
  const DLTensor* block_table;  // i32 [batch_size, max_blocks]
  const DLTensor* seq_lens;     // i32 [batch_size], the queries' own tokens included
  const DLTensor* query_lens;   // i32 [batch_size]
  float scale;
  float soft_cap;
  int64_t window;                // how many tokens a query sees, its own included
  const DLTensor* alibi_slopes;  // f32 [query heads]
  const DLTensor* sinks;         // f32 [query heads]

  // append, and attention with fused-append
  const DLTensor* key;    // [tokens, KV heads, key_length]
  const DLTensor* value;  // [tokens, KV heads, value_length]
  const DLTensor* slots;  // i64 [tokens]: block * block_size + slot, or -1 to skip the token

  // copy
  const DLTensor* sources;       // i32 [copies]
  const DLTensor* destinations;  // i32 [copies]

  // roll
  int64_t shift;

  // resize: the cache to be written
  int64_t new_num_blocks;
  const DLTensor* new_cache;
  const DLTensor* new_key_cache;
  const DLTensor* new_value_cache;
  const DLTensor* new_key_scales;
  const DLTensor* new_value_scales;

  // merge, which writes `out` and `log_sum_exp`. Each array has part_count tensors of that shape.
  int64_t part_count;
  const DLTensor* parts;
  const DLTensor* part_log_sum_exps;

  // From version 2, all for attention. The mask is causal unless `window` or one of these four is
  // set, which takes the feature of that name.
  int64_t chunk;                 // a query sees only its own chunk of this many tokens
  int64_t non_causal;            // 1 if a query sees the whole of its sequence
  const DLTensor* prefix_lens;   // i32 [batch_size]: so many first tokens all see each other
  const DLTensor* tree_parents;  // i32 [queries]: an earlier query of the same sequence, or -1
  float query_scale;             // an fp8 query means itself times this

  // The lengths and the block table again, in the forms that kernels take.
  int64_t max_seqlen_q;
  int64_t max_seqlen_k;
  const DLTensor* cu_seqlens_q;      // i32 [batch_size + 1]: 0, and the running sum of query_lens
  const DLTensor* cu_seqlens_k;      // i32 [batch_size + 1]: the same of seq_lens
  const DLTensor* kv_indptr;         // i32 [batch_size + 1]: where each row starts in kv_indices
  const DLTensor* kv_indices;        // i32 [pages]: each sequence's pages in turn
  const DLTensor* kv_last_page_len;  // i32 [batch_size]: from 1 to block_size, or 0 with no page
  const DLTensor* token_slots;       // i64 [sum(seq_lens)]: each token's block * block_size + slot
  const DLTensor* slot_mapping;      // i64 [queries]: the same of each query, or -1 with no token
  const DLTensor* positions;         // i32 [queries]: each query's token in its sequence, or -1
} KvcontractCase;

#endif
