#include "testing/toy_llama.h"

#include <string>

namespace kvcontract {

GgufKeys ToyLlama::gguf_keys() const {
  return {{"general.architecture", "llama"},
          {"llama.block_count", block_count},
          {"llama.context_length", context_length},
          {"llama.embedding_length", embedding_length},
          {"llama.feed_forward_length", feed_forward_length},
          {"llama.vocab_size", vocab_size},
          {"llama.attention.head_count", query_heads},
          {"llama.attention.head_count_kv", kv_heads},
          {"llama.attention.key_length", key_length},
          {"llama.attention.value_length", key_length},
          {"llama.attention.layer_norm_rms_epsilon", 1e-5},
          {"llama.rope.dimension_count", key_length}};
}

std::vector<TestTensor> ToyLlama::gguf_tensors() const {
  std::vector<TestTensor> tensors{{"token_embd.weight", {vocab_size, embedding_length}},
                                  {"output_norm.weight", {embedding_length}, "f32"},
                                  {"output.weight", {vocab_size, embedding_length}}};
  const std::vector<TestTensor> layer{{"attn_norm", {embedding_length}, "f32"},
                                      {"attn_q", {query_heads * key_length, embedding_length}},
                                      {"attn_k", {kv_heads * key_length, embedding_length}},
                                      {"attn_v", {kv_heads * key_length, embedding_length}},
                                      {"attn_output", {embedding_length, query_heads * key_length}},
                                      {"ffn_norm", {embedding_length}, "f32"},
                                      {"ffn_gate", {feed_forward_length, embedding_length}},
                                      {"ffn_up", {feed_forward_length, embedding_length}},
                                      {"ffn_down", {embedding_length, feed_forward_length}}};
  for (std::int64_t block = 0; block < block_count; ++block) {
    for (TestTensor tensor : layer) {
      tensor.name = "blk." + std::to_string(block) + '.' + tensor.name + ".weight";
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

}  // namespace kvcontract
