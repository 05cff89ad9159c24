#include "core/secrets.h"

#include <gtest/gtest.h>

#include <ctime>

namespace kvcontract {
namespace {

TEST(Secrets, AreMaskedWhereSomethingMarksThem) {
  const std::pair<const char*, const char*> examples[] = {
      {"--api-key abc K2 -tp 3", "--api-key *** ** -tp 3"},
      {R"(["--hf_token", "a b", "-tp"])", R"(["--hf_token", "***", "-tp"])"},
      {"AWS_SECRET_ACCESS_KEY=a/b+c= next", "AWS_SECRET_ACCESS_KEY=****** next"},
      {R"({"apiKey": "a\"b", "n": 3})", R"({"apiKey": "****", "n": 3})"},
      {"api_key=['ab', 'c'], port=80", "api_key=['**', '*'], port=80"},
      {"Authorization: Basic YWJj", "Authorization: Basic ****"},
      {"sent Bearer a.b.c, twice", "sent Bearer *****, twice"},
      {"s3://me:pw@host:9/a?sig=1&b=2 failed", "s3://*****@host:9/a?********* failed"},
      {"as hf_aBcDeFgHiJkLmNoPqRsT.", "as ***********************."},
      {"GET /m.bin?X-Amz-Signature=ab&sig=c failed", "GET /m.bin?************************ failed"},
      {"PGPASSWORD=ab DB_PASS=cd", "PGPASSWORD=** DB_PASS=**"},
      {"API key: ab, API key provided: cd", "API key: *** API key provided: **"},
      {"[('x-api-key','ab'), (b'token', b'c')]", "[('x-api-key','**'), (b'token', b'*')]"},
      {"[{name: HF_TOKEN, value: ab}, {name: TP, value: 2}]",
       "[{name: HF_TOKEN, value: **}, {name: TP, value: 2}]"},
      {R"({"name": "API_KEY", "value": "ab"})", R"({"name": "API_KEY", "value": "**"})"},
      {"K=ab; serve --api-key $K", "K=**; serve --api-key **"},
      {"curl -u me:ab -v", "curl -u me:** -v"},
      {"postgres://u:p/w@h/db", "postgres://*****@h/db"},
      {"--api-key (abc -tp 3", "--api-key **** -tp 3"},
      {"--api-keyabcdef -tp 3", "--api-key****** -tp 3"},
      {"password: \xC3\xA9t\xC3\xA9", "password: ***"}};
  for (const auto& [text, masked] : examples) EXPECT_EQ(Secrets().masked(text), masked);
}

TEST(Secrets, AModelsKeysAndTokensAreNone) {
  for (const char* text :
       {"num_key_value_heads: 8", "key_length=128", R"("pad_token": "<pad>")", "max_tokens=1000000",
        "--tokenizer org/name", "hf://org/model@v2/config.json", "`--api-key` needs a value",
        "each token: 128", "hf_quant_config_of_the_model.json", "api_key=None", "pass: it holds",
        "PWD=/home/me", "python -u serve.py", "--hf-tokenizer-path a", "http://host:80/m@v2",
        "the key: a", "signature: (a, b)"})
    EXPECT_EQ(Secrets().masked(text), text);
}

TEST(Secrets, OneThatWasLearntIsMaskedAnywhere) {
  Secrets secrets;
  secrets.learn_from("serve --api-key opensesame --port 800000");
  EXPECT_EQ(secrets.masked("opensesame on 800000"), "********** on 800000");
}

TEST(Secrets, TakeLinearTime) {
  for (const char* unit : {"a://b:c/", "-u=", "?a=", "('token',", "API key ", "--api-key", "b'",
                           "hf_aBcDeFgHiJkLmNoPqRsT/"}) {
    std::string text;
    while (text.size() < 400'000) text += unit;
    const std::clock_t start = std::clock();
    EXPECT_EQ(Secrets().masked(text).size(), text.size());
    EXPECT_LT(std::clock() - start, 10 * CLOCKS_PER_SEC) << unit;
  }
}

TEST(Secrets, ASpanKeepsItsColumn) {
  const std::string line = "{token: \xC3\xA9\xC3\xA9, tp: 3}";
  const TextSpan span{std::make_shared<const std::string>(line), 1, line.find('3'), 1};
  const TextSpan masked = Secrets().masked(span);
  EXPECT_EQ(masked.column(), span.column());
  EXPECT_EQ(masked.line_text->substr(masked.first_byte, masked.byte_count), "3");
}

}  // namespace
}  // namespace kvcontract
