#include "core/text.h"
#include "readers/limits.h"
#include "readers/test_support.h"

namespace kvcontract {
namespace {

// One small module for each form; they are also the fuzzer's seeds.
std::string module_text(const std::string& form) {
  const Input input = Input::open("fuzz/corpus/mlir/" + form + ".mlir");
  return input.read_up_to(0, input.size());
}

std::string types_of(const std::vector<Operand>& operands) {
  std::vector<std::string> types;
  for (const Operand& operand : operands) {
    types.push_back(operand.shape ? to_string(*operand.shape) + ' ' + operand.dtype : "unseen");
    if (operand.view) types.back() += " as " + to_string(*operand.view);
  }
  return join(types, ", ");
}

std::string signatures_in(const std::string& text) {
  std::vector<std::string> all;
  for (const Signature& signature : read_bytes("m.mlir", text).signatures) {
    all.push_back(signature.name + '(' + types_of(signature.arguments) + ") " +
                  types_of(signature.results));
  }
  return join(all, "; ");
}

std::string replaced(std::string text, const std::string& part, const std::string& with) {
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += with.size()) {
    text.replace(at, part.size(), with);
  }
  return text;
}

TEST(Mlir, ReadsTheTorchForm) {
  EXPECT_EQ(signatures_in(module_text("torch")),
            "prefill_bs4(4x? i64, ?x3360 f8e4m3fnuz as ?x3x2x5x16x7) 4x?x11 f16, 4x?x11 i64");
}

TEST(Mlir, ReadsImportsAndPrefersTheFunctionThatDoesTheWork) {
  EXPECT_EQ(signatures_in(module_text("imports")),
            "decode_bs4(4x1 i64, unseen, ?x3360 f16 as ?x3x2x5x16x7) 4x1x11 f16");
}

TEST(Mlir, ReadsAssertionsAndPassesOverExecutables) {
  EXPECT_EQ(signatures_in(module_text("assertions")),
            "decode_bs4(?x3360 bf16) 4x1x11 f16, 4x1x11 i64");
}

TEST(Mlir, EveryTypeKnowsItsPlaceWhateverTheLineEnds) {
  const std::string text = module_text("torch");
  for (const std::string& saved : {text, "\xEF\xBB\xBF" + replaced(text, "\n", "\r\n")}) {
    const Document document = read_bytes("m.mlir", saved);
    EXPECT_EQ(document.keys["name"], "llm");
    ASSERT_EQ(document.weights.size(), 1);  // the replica is the same weight
    EXPECT_EQ(document.weights[0].name, "blk.0.attn_k.weight");
    EXPECT_EQ(underlined(document.weights[0].origin), "tensor<35x40xf16>");

    const Signature& prefill = document.signatures.at(0);
    EXPECT_EQ(prefill.origin.place(), "m.mlir:5:14");
    EXPECT_EQ(prefill.arguments[0].multiples, (Shape{std::nullopt, 16}));
    EXPECT_EQ(underlined(prefill.arguments[0].multiples_origin), "s0 * 16");
    EXPECT_EQ(underlined(prefill.arguments[1].origin), "!torch.tensor<[?,3360],f8E4M3FNUZ>");
    EXPECT_EQ(prefill.arguments[1].view_origin.span->line, 8);
  }
}

TEST(Mlir, GivesNoViewWhenTwoDisagree) {
  EXPECT_THAT(signatures_in(replaced(module_text("torch"), "?,6,560", "?,3,2,16,5,7")),
              HasSubstr("?x3360 f8e4m3fnuz)"));
}

TEST(Mlir, AHugeConstantDisturbsNothing) {
  const std::string constant =
      "  util.global private @c = dense<\"0x" + std::string(3 << 20, '{') + "\"> : tensor<9xf32>\n";
  const std::string text = replaced(module_text("torch"), "  func.func", constant + "  func.func");
  EXPECT_EQ(read_bytes("m.mlir", text).signatures.at(0).origin.place(), "m.mlir:6:14");
}

TEST(Mlir, EveryCutIsRefused) {
  for (const char* form : {"torch", "assertions"}) {
    const std::string text = module_text(form);
    for (std::size_t size = 0; size <= text.rfind('}'); ++size) {
      EXPECT_THAT(refusal("m.mlir", text.substr(0, size)), StartsWith("m.mlir")) << size;
    }
  }
  EXPECT_THAT(refusal("m.mlir", replaced(module_text("imports"), "#-}", "")),
              HasSubstr("are not closed"));
}

TEST(Mlir, RefusesWhatItWouldMisread) {
  EXPECT_THAT(refusal("m.mlir", replaced(module_text("torch"), ", %arg1:", ",\n%arg1:")),
              StartsWith("m.mlir:5:14: the signature of `prefill_bs4` does not end on its line"));
  EXPECT_THAT(refusal("m.mlir", repeated(module_text("torch"), 2)), HasSubstr("defined twice"));
}

TEST(Mlir, RefusesPastItsLimits) {
  const auto functions = [](std::uint64_t count, std::uint64_t argument_count) {
    std::string text;
    while (count-- > 0) {
      text +=
          "func.func @f" + std::to_string(count) + "(" + repeated("%a,", argument_count) + ")\n";
    }
    return refusal("m.mlir", text);
  };
  EXPECT_EQ(functions(limits::functions, 0), "accepted");
  EXPECT_THAT(functions(limits::functions + 1, 0), HasSubstr("functions pass the limit"));
  EXPECT_THAT(functions(65, 1024), HasSubstr("limit of 65536 operands"));
}

}  // namespace
}  // namespace kvcontract
