// Writes the files of `scripts/bench check`, all for a model with Llama-3-8B's sizes, to a folder.
#include <fmt/core.h>

#include <filesystem>
#include <string>

#include "core/shape.h"
#include "testing/temporary_folder.h"
#include "testing/toy_llama.h"

namespace kvcontract {
namespace {

constexpr ToyLlama llama_8b{.block_count = 32,
                            .query_heads = 32,
                            .kv_heads = 8,
                            .key_length = 128,
                            .embedding_length = 4096,
                            .feed_forward_length = 14336,
                            .vocab_size = 128256,
                            .context_length = 8192};

constexpr std::string_view server_config = R"({
  "module_name": "module", "module_abi_version": 1, "max_seq_len": 8192, "attn_head_dim": 128,
  "prefill_batch_sizes": [4], "decode_batch_sizes": [4], "has_prefill_position": false,
  "transformer_block_count": 32, "logits_normalization": "none", "top_k": null,
  "paged_kv_cache": {
    "attention_head_count_kv": 8, "block_seq_stride": 32, "device_block_count": 512,
    "kv_cache_dtype": "float16", "paged_kv_block_size_elements_per_device": [2097152]
  }
})";

// The vocabulary and the merges, which are nearly all of a header, are `scale` times the real ones.
ModelFile model_file(std::int64_t scale) {
  constexpr std::int64_t merge_count = 280147;
  ToyLlama model = llama_8b;
  model.vocab_size *= scale;
  const auto words = [](std::int64_t count, std::int64_t longest) {
    Value::List spellings;
    for (std::int64_t length = 1; length <= longest; ++length) {
      spellings.emplace_back(std::string(length, 'a'));
    }
    Value::List list;
    for (std::int64_t word = 0; word < count; ++word) list.push_back(spellings[word * 7 % longest]);
    return list;
  };
  GgufKeys keys = model.gguf_keys();
  keys.emplace_back("tokenizer.ggml.tokens", words(model.vocab_size, 15));
  keys.emplace_back("tokenizer.ggml.token_type", Value::List(model.vocab_size, 1));
  keys.emplace_back("tokenizer.ggml.merges", words(merge_count * scale, 19));
  return gguf_file(keys, model.gguf_tensors());
}

// Its body has about the exporter's mix of short lines, long lines and views.
std::string entry_point(std::string_view name, std::string_view arguments,
                        std::string_view logits) {
  constexpr std::size_t function_bytes = 1'500'000;
  std::string text = fmt::format(
      "  func.func @{}({}, %cache: !torch.tensor<[?,2097152],f16>) -> !torch.vtensor<{},f16> {{\n"
      "    %page = torch.aten.view %cache, %sizes : !torch.vtensor<[?,2097152],f16>, "
      "!torch.list<int> -> !torch.vtensor<[?,32,2,8,32,128],f16>\n",
      name, arguments, logits);
  for (int step = 0; text.size() < function_bytes; ++step) {
    text += fmt::format(
        R"(    %int4_{0} = torch.constant.int 4
    %int128_{0} = torch.constant.int 128
    %l{0} = torch.prim.ListConstruct %int4_{0}, %n, %int128_{0} : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
    %v{0} = torch.aten.view %x, %l{0} : !torch.vtensor<[4,?,4096],f16>, !torch.list<int> -> !torch.vtensor<[4,?,32,128],f16>
    torch.bind_symbolic_shape %v{0}, [%s], affine_map<()[s0] -> (4, s0 * 32, 32, 128)> : !torch.vtensor<[4,?,32,128],f16>
)",
        step);
  }
  return text + fmt::format("    return %logits : !torch.vtensor<{},f16>\n  }}\n", logits);
}

std::string module_text() {
  std::string text = "module @module {\n";
  for (const TestTensor& tensor : llama_8b.gguf_tensors()) {
    text += fmt::format(
        "  util.global private @__auto.{0} = #stream.parameter.named<\"model\"::\"{0}\"> : "
        "tensor<{1}x{2}>\n",
        tensor.name, to_string(Shape(tensor.shape.begin(), tensor.shape.end())), tensor.dtype);
  }
  const auto indices = [](std::string_view name, std::string_view shape) {
    return fmt::format("%{}: !torch.vtensor<[{}],si64>", name, shape);
  };
  const std::string lengths = ", " + indices("lengths", "4");
  const std::string pages = ", " + indices("pages", "4,?");
  return text +
         entry_point("prefill_bs4", indices("tokens", "4,?") + lengths + pages, "[4,?,128256]") +
         entry_point("decode_bs4",
                     indices("tokens", "4,1") + lengths + ", " + indices("starts", "4") + pages,
                     "[4,1,128256]") +
         "}\n";
}

}  // namespace
}  // namespace kvcontract

int main(int argument_count, char** arguments) {
  using namespace kvcontract;
  if (argument_count != 2) return 2;
  const std::filesystem::path folder = arguments[1];
  for (const int scale : {1, 10}) {
    const ModelFile model = model_file(scale);
    write_file(folder / fmt::format("header-x{}", scale), {model.header});
    write_file(folder / fmt::format("model-x{}.gguf", scale), model);
    if (scale == 1) write_file(folder / "export/model.gguf", model);
  }
  write_file(folder / "export/config.json", {std::string(server_config)});
  write_file(folder / "export/model.mlir", {module_text()});
}
