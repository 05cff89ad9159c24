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

std::string ToyLlama::config(const Value::Map& edits) const {
  Value::Map keys = edits;
  keys.insert({{"model_type", "llama"},
               {"num_hidden_layers", block_count},
               {"hidden_size", embedding_length},
               {"intermediate_size", feed_forward_length},
               {"num_attention_heads", query_heads},
               {"num_key_value_heads", kv_heads},
               {"vocab_size", vocab_size},
               {"max_position_embeddings", context_length}});
  std::string text;
  for (const auto& [key, value] : keys) {
    if (!value.is_known()) continue;
    text += ",\n\"" + key + "\": " + (key.ends_with("_config") ? value.text() : value.literal());
  }
  return '{' + text.substr(1) + '}';
}

std::vector<TestTensor> ToyLlama::transformers_tensors(const Packer& pack) const {
  std::vector<TestTensor> tensors{{"model.embed_tokens.weight", {vocab_size, embedding_length}},
                                  {"model.norm.weight", {embedding_length}},
                                  {"lm_head.weight", {vocab_size, embedding_length}}};
  const std::vector<TestTensor> layer{
      {"input_layernorm", {embedding_length}},
      {"self_attn.q_proj", {query_heads * key_length, embedding_length}},
      {"self_attn.k_proj", {kv_heads * key_length, embedding_length}},
      {"self_attn.v_proj", {kv_heads * key_length, embedding_length}},
      {"self_attn.o_proj", {embedding_length, query_heads * key_length}},
      {"post_attention_layernorm", {embedding_length}},
      {"mlp.gate_proj", {feed_forward_length, embedding_length}},
      {"mlp.up_proj", {feed_forward_length, embedding_length}},
      {"mlp.down_proj", {embedding_length, feed_forward_length}}};
  for (std::int64_t block = 0; block < block_count; ++block) {
    for (const TestTensor& tensor : layer) {
      const std::string module = "model.layers." + std::to_string(block) + '.' + tensor.name;
      if (!pack || tensor.shape.size() == 1) {
        tensors.push_back({module + ".weight", tensor.shape});
        continue;
      }
      for (const TestTensor& piece : pack(module, tensor.shape[0], tensor.shape[1]))
        tensors.push_back(piece);
    }
  }
  return tensors;
}

}  // namespace kvcontract
