#include <gtest/gtest.h>

#include "core/error.h"
#include "language/built_in.h"
#include "language/manifest_reader.h"

namespace kvcontract {
namespace {

TEST(ManifestFiles, ThatAreBuiltInUseOnlyNamesThatTheirFamiliesHave) {
  const Library library;
  for (const EmbeddedFile& file : built_in_contracts()) {
    if (file.path.starts_with("contracts/manifests/"))
      check_manifest_file(library, built_in_keys(file.path));
  }
  for (const std::string dialect : {"gguf", "params", "transformers"}) {
    Manifests& manifests = library.manifests(dialect);
    const std::vector<std::string> names = manifests.names();
    EXPECT_GE(names.size(), dialect == "params" ? 1U : 10U);
    for (const std::string& name : names) {
      SCOPED_TRACE(name);
      const Manifest* manifest = manifests.find(name);
      ASSERT_TRUE(manifest);
      const Contract* family = library.family(dialect, name);
      if (family != nullptr && family->wraps)
        family = library.family(dialect, family->inner_family);
      if (family != nullptr && !family->wraps) check_names(*manifest, manifests.storage(), *family);
    }
  }
}

// The line and the cause of the refusal of a file that has `text` from its third line.
std::string refusal_of_manifest(const std::string& text) {
  try {
    const Library library("m.toml", "format = 1\nmanifests_of = 'transformers'\n" + text);
  } catch (const InputError& error) {
    return error.origin().place() + ": " + error.what();
  }
  return "none";
}

TEST(ManifestFiles, AreRefusedAtThePlaceOfAMistake) {
  const std::string use = "manifests.llama.parts = ['mine']\n";
  EXPECT_EQ(refusal_of_manifest(use + "parts.mine.tensors.a = '[vocab_size]'"), "none");
  const std::pair<std::string, std::string> mistakes[] = {
      {use + "parts.mine.tensors.a = '[vocab_sise]'",
       "m.toml:4:26: nothing defines `vocab_sise`; did you mean `vocab_size`?"},
      {use + "parts.mien.tensors.a = '[1]'", "m.toml:3:26: there is no part `mine`"},
      {use + "parts.mine.tensors.a = { shape = '[1]', optinal = true }", "`optinal` means nothing"},
      {use + "parts.mine.tensors.'{expert}.a' = '[1]'", "needs a count, `each.expert`"},
      {use + "parts.mine.tensors.'{expert.a' = '[1]'", "has a `{` with no `}`"},
      {"manifests.llama.extends = 'llama'", "must name a manifest that extends no other"},
      {"manifests.llama = { parts = [], ignored = ['('] }", "cannot be used as an RE2 pattern"},
      {"manifests.llama = { parts = [], renames = { a = '\\1' } }", "cannot be used as an RE2"},
      {"storage.methods.mine = { when = 'true', tensors.'.w' = '[rowz]' }", "defines `rowz`"}};
  for (const auto& [text, cause] : mistakes) {
    const std::string refusal = refusal_of_manifest(text);
    EXPECT_NE(refusal.find(cause), std::string::npos) << refusal;
  }
}

}  // namespace
}  // namespace kvcontract
