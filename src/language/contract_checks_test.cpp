#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <random>

#include "core/error.h"
#include "core/text.h"
#include "language/names.h"
#include "language/rule_examples.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

std::string refusal_of(const std::string& text) {
  try {
    const Library library("my.toml", text);
  } catch (const InputError& error) {
    return error.origin().place() + ": " + error.what();
  }
  return "";
}

// What follows starts on line 8.
constexpr const char* runtime_head = R"(format = 1
name = "my"
extends = "paged"
releases = ["1", "2"]
rules.pages.require = "block_size > 1"
files.flags.format = "flags"
flags = { block-size = {}, extra = { takes = "json", members = ["mode"] } }
)";

struct Slip {
  const char* text;
  const char* place;  // in my.toml
  const char* meant;  // part of the message
};

void expect_refused(const std::string& head, const Slip& slip) {
  const std::string mistake = refusal_of(head + slip.text);
  EXPECT_TRUE(mistake.starts_with(fmt::format("my.toml:{}: ", slip.place)) &&
              mistake.find(slip.meant) != std::string::npos)
      << slip.text << '\n'
      << mistake;
}

TEST(ContractChecks, RefuseSlipsInARuntime) {
  const Slip slips[] = {
      {"rules.r.require = 'model.layer_knid'", "8:20", "`layer_kind`"},
      {"rules.r.require = 'model.weight_dtpe'", "8:20", "`weight_dtype`"},
      {"rules.r.require = '''\n  true and\n  model.latnet'''", "10:3", "`latent`"},
      {"rules.r.require = 'flags.blok_size'", "8:20", "`block-size`"},
      {"rules.r.require = 'flags.extra.mdoe'", "8:20", "`mode`"},
      {"files.flags.reads.block_size = '.\"blok-size\"'", "8:33", "`block-size`"},
      {"rules.r.require = 'model.layer_kind == \"ful\"'", "8:40", "`full`"},
      {"rules.r.require = 'type(seq_len) in [\"nubmer\"]'", "8:38", "`number`"},
      {"packings.p = { suffix = 'w', unpacked = 'stored.shpe' }", "8:42", "`shape`"},
      {"files.m.format = 'mlir'\ndefine.f = 'first(f for f in m.functions)'\n"
       "rules.r.require = 'f.arguments[0].dtpe'",
       "10:20", "`dtype`"},
      {"rules.r.require = ['seq_len > 0', 'false']", "8:19", "one condition"},
      {"rules.r.require = '\"seq_len > 0\"'", "8:19", "one condition"},
      {"rules.r.require = 'model.stores.smm'", "8:20", "`ssm`"},
      {"rules.r.require = 'model.stores.ssm.kind == \"states\"'", "8:45", "`state`"},
      {"rules.r.require = 'cache_dtype == \"bfloat16\"'", "8:35", "\"bf16\""},
      {"files.m.format = 'jsno'", "8:18", "`json`"},
      {"axes.slot.role = 'slto'", "8:18", "`slot`"},
      {"axes.slto.size = 4", "8:6", "`slot`"},
      {"quantities.blok_size = 12", "8:24", "`block_size`"},
      {"define.has_kernel = false", "8:21", "`has_kernels`"},
      {"[[versions]]\nsince = '2'\ndefine.spare = 1", "10:16", "nothing reads it"},
      {"tensors.key_cahce = false", "8:21", "`key_cache`"},
      {"tensors.key_cahce = 'block slot'", "8:21", "`key_cache`"},
      {"tensors.cahce = 'block slot'", "8:17", "`cache`"},
      {"inert.shel = false", "8:14", "`shell`"},
      {"rules.r.any_of = { a = true, b = false }", "8:34", "to remove"},
      {"rules.r = { require = true, blames = 'blok_size' }", "8:23", "`block_size`"},
      {"[[versions]]\nsince = '2'\nquantities.blok_size = 12", "10:24", "`block_size`"},
      {"[[versions]]\nsince = '2'\nrules.pagse = false", "10:15", "`pages`"},
      {"[[versions]]\nsince = '2'\nflags.extra.refused_as = 'flag-valeu'", "10:26", "`flag-value`"},
      {"[[versions]]\nsince = '2'\nuntil = '1'", "10:9", "no release"},
      {"[[versions]]\nsince = '3'", "9:9", "1 or 2"},
      {"[[versions]]\nsince = '2'\nreleases = ['3']", "10:12", "cannot vary"},
      {"rules.pages.fails.blok_size = 1\nrules.pages.passes = {}", "8:31", "`block_size`"},
      {"rules.pages.fails = {}\nrules.pages.passes.flags.extar = 1", "9:34", "`extra`"},
      {"rules.pages.fails.model.latnet = 1\nrules.pages.passes = {}", "8:34", "`latent`"},
      {"rules.pages.fails = {}", "8:21", "`passes`"}};
  for (const Slip& slip : slips) expect_refused(runtime_head, slip);
}

TEST(ContractChecks, RefuseSlipsInAFamily) {
  const Slip slips[] = {{"define.rotary_shar = 0.5", "4:22", "`rotary_share`"},
                        {"define.unused_windw = 4", "4:23", "`unused_window`"},
                        {"rules.layer-types-cont = false", "4:26", "`layer-types-count`"},
                        {"weights.'self_attn.q_nrom' = false", "4:30", "`self_attn.q_norm`"},
                        {"define.layer_kind = '\"full\"'", "4:21", "a key of the family"},
                        {"define.declines = true", "4:19", "the reason"},
                        {"defaults.head_dm = 64", "4:20", "`head_dim`"},
                        {"defaults.hiden_size = 64", "4:23", "`hidden_size`"}};
  for (const Slip& slip : slips)
    expect_refused("format = 1\n[transformers.my]\nextends = 'decoder'\n", slip);
}

TEST(ContractChecks, AllowWhatIsMeant) {
  for (const char* text :
       {"define.has_kernels = false", "define.for_heirs = 1", "rules.config-is-given = false",
        "rules.r.require = 'model.keys.any_key ?? model.file.other'",
        "define.rank_k_heads = 1\nrules.r.require = 'rank_k_heads'",
        "tensors.key_caches = 'block slot'",
        "rules.r.require = 'flags.old'\n[[versions]]\nuntil = '1'\nflags.old = {}",
        "versions = [{since = '2', rules.r.require = true}, {since = '1', rules.r = false}]"}) {
    EXPECT_EQ(refusal_of(std::string(runtime_head) + text), "") << text;
  }
}

// Where the text uses one of the contract's definitions or quantities, outside prose.
std::vector<std::size_t> places_of_names(std::string_view text, const Contract& contract) {
  std::vector<std::size_t> places;
  const auto in_name = [](char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  for (std::string_view line : split(text, '\n')) {
    line = line.substr(0, line.find('#'));
    if (line.ends_with('\\')) continue;  // a long message
    const auto has = [&](const char* key) { return line.find(key) != std::string_view::npos; };
    if (std::ranges::any_of(
            std::array{"about =", "aliases", "asserted", "fix =", "help =", "source ="}, has))
      continue;
    for (auto start = line.begin(); start != line.end();) {
      const auto end = std::find_if_not(start, line.end(), in_name);
      const std::string_view word(start, end);
      const std::string_view before(line.begin(), start);
      const bool is_key = before.ends_with('.') && !before.ends_with("define.") &&
                          !before.ends_with("quantities.") && !before.ends_with("reads.");
      if (!is_key && word.find('_') != std::string_view::npos &&
          (contract.is_quantity(word) || contract.definitions.contains(word)))
        places.push_back(word.data() - text.data());
      start = std::find_if(end, line.end(), in_name);
    }
  }
  return places;
}

TEST(ContractChecks, NoMisspeltNameLoads) {
  const Library library;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (const char* name : {"autoawq", "flashinfer", "lmcache", "rtp-llm", "tt-metal"}) {
    const Runtime& runtime = *library.runtime(name);
    const std::string text(runtime.source_text());
    ASSERT_EQ(refusal_of(text), "");
    const auto places = places_of_names(text, runtime.contract(runtime.newest_release()));
    ASSERT_GT(places.size(), 30U);
    for (int count = 0; count < 20; ++count) {
      const std::size_t at = places[random() % places.size()];
      const std::string mutant = std::string(text).erase(at + 1, 1);
      EXPECT_NE(refusal_of(mutant), "") << name << ": " << mutant.substr(at, 60);
    }
  }
}

TEST(BuiltInContracts, HaveNoSlipsAndTheirExamplesHold) {
  const Library library;
  library.check_built_in();
  int tested = 0;
  for (const WrittenRule& rule : written_rules(library, library.files())) {
    EXPECT_FALSE(lacks_examples(library, rule))
        << rule.table.origin_or().place() << ": " << rule.id << " needs `fails` and `passes`";
    if (!has_examples(rule)) continue;
    ++tested;
    for (const ExampleFailure& failure : run_examples(library, rule).failures)
      ADD_FAILURE() << failure.origin.place() << ": " << failure.cause;
  }
  EXPECT_GT(tested, 250);
}

// Families spell a key in different ways, so a rule that read one would pass some of them
// unchecked.
TEST(BuiltInContracts, RuntimesReadNoRawKeysOfAModel) {
  const Library library;
  for (const std::string& name : library.runtime_names()) {
    const Runtime& runtime = *library.runtime(name);
    // These are for users' contracts, and count as raw reads where they are used.
    const std::vector<std::string> exported = {"model_keys", "weights_format"};
    for (const std::string& release : runtime.release_names()) {
      Contract contract = runtime.contract(release);
      for (const std::string& definition : exported) contract.definitions[definition] = {};
      Uses uses;
      uses.add(contract);
      std::vector<std::string> raw = {"model.keys", "model.file", "model.unedited_file"};
      raw.insert(raw.end(), exported.begin(), exported.end());
      for (const std::string& each : raw)
        EXPECT_FALSE(uses.names.contains(each)) << name << ' ' << release << " reads " << each;
    }
  }
}

ExampleResult run_rule(const std::string& rule) {
  const Library library("my.toml", std::string(runtime_head) + "[rules.r]\n" + rule);
  return run_examples(library, written_rules(library, library.users_files()).at(1));
}

TEST(RuleExamples, MustDecideTheRule) {
  const std::string rule = "when = 'tensor_parallel > 1'\nrequire = 'seq_len < 9'\n";
  const std::string fails = "fails = { tensor_parallel = 2, seq_len = 9 }\n";
  const std::pair<std::string, std::vector<std::int64_t>> failing_lines[] = {
      {fails + "passes.seq_len = 8", {}},
      {fails + "passes.seq_len = 10", {12}},
      {fails + "passes.seq_len = 'absent'", {12}},
      {fails + "passes.tensor_parallel = 1", {12}},
      {fails + "passes.seq_len = 'text'", {12}},
      {"fails.seq_len = 9\npasses = { tensor_parallel = 2, seq_len = 8 }", {11}},
      {"fails.tensor_parallel = 2\npasses.seq_len = 8", {11}},
      {"fails = { tensor_parallel = 2, seq_len = 8 }\npasses.seq_len = 9", {11, 12}}};
  for (const auto& [examples, expected] : failing_lines) {
    std::vector<std::int64_t> lines;
    for (const ExampleFailure& failure : run_rule(rule + examples).failures)
      lines.push_back(failure.origin.span->line);
    EXPECT_EQ(lines, expected) << examples;
  }
  EXPECT_TRUE(
      run_rule("when = 'seq_len > 8'\nrequire = false\nfails.seq_len = 9\npasses.seq_len = 8")
          .failures.empty());
}

TEST(RuleExamples, RunWhereTheConditionIsAsWritten) {
  const ExampleResult result = run_rule(R"(require = "seq_len < 9"
message = "{seq_len} tokens of {key_length} in {release}"
fails.seq_len = 9
passes.seq_len = 8
[[versions]]
since = "2"
rules.r.require = "seq_len < 99")");
  EXPECT_TRUE(result.failures.empty());
  EXPECT_EQ(result.message, "9 tokens of 128 in 1");
}

}  // namespace
}  // namespace kvcontract
