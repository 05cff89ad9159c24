#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "readers/formats.h"
#include "testing/model_files.h"

namespace kvcontract {

using ::testing::HasSubstr;
using ::testing::StartsWith;

inline Document read_bytes(const std::string& name, std::string bytes) {
  return read_document(Input::in_memory(name, std::move(bytes)));
}

// "place: cause", or "accepted".
inline std::string refusal(const Input& input) {
  try {
    read_document(input);
    return "accepted";
  } catch (const InputError& error) {
    return error.origin().place() + ": " + error.what();
  }
}

inline std::string refusal(const std::string& name, std::string bytes) {
  return refusal(Input::in_memory(name, std::move(bytes)));
}

inline std::string with_number(std::string bytes, std::size_t offset, std::uint64_t number,
                               std::size_t byte_count = 8) {
  return bytes.replace(offset, byte_count, number_bytes(number, byte_count));
}

inline std::string repeated(const std::string& text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

// The text that the origin underlines.
inline std::string underlined(const Origin& origin) {
  return origin.span->line_text->substr(origin.span->first_byte, origin.span->byte_count);
}

// A cut in the header is refused. A cut in the weights is read, and recorded.
inline void expect_every_cut_to_show(const std::string& name, const ModelFile& file) {
  const std::string bytes = file.bytes();
  EXPECT_TRUE(read_bytes(name, bytes).cut_files.empty());
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    try {
      const Document document = read_bytes(name, bytes.substr(0, size));
      ASSERT_EQ(document.cut_files.size(), 1) << "cut at " << size;
      EXPECT_EQ(document.cut_files[0].file_bytes, size);
      EXPECT_EQ(document.cut_files[0].needed_bytes, bytes.size());
    } catch (const InputError& error) {
      EXPECT_LT(size, file.header.size()) << error.what();
      EXPECT_EQ(error.origin().file, name);
      EXPECT_LE(error.origin().byte_offset.value(), size);
    }
  }
}

}  // namespace kvcontract
