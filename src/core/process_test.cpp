#include "core/process.h"

#include <gtest/gtest.h>

#include <string>
#include <system_error>

namespace kvcontract {
namespace {

Process shell(const std::string& script) { return Process({"sh", "-c", script}); }

TEST(Process, ExchangesMessagesLargerThanItsBuffers) {
  Process echo = shell("exec cat <&3 >&3");
  std::string large;
  while (large.size() < 3'000'000) large += std::to_string(large.size());
  echo.send(large);
  echo.send("");
  EXPECT_TRUE(echo.receive(60).text == large);
  EXPECT_EQ(echo.receive(60).kind, Received::Kind::message);
  EXPECT_EQ(echo.receive(0.01).kind, Received::Kind::timed_out);
}

TEST(Process, SaysHowItEndedAndWhatItPrinted) {
  Process child = shell("read line; seq 100000; printf 'last \\033[2J' >&2; exit 3");
  EXPECT_EQ(child.receive(60).text, "exited with status 3");
  EXPECT_EQ(last_lines(child.take_printed(), 2), "100000 | last \\x1b[2J");
  child.send("to nobody");
  EXPECT_EQ(child.receive(60).kind, Received::Kind::ended);
}

TEST(Process, SeesACrashThoughAGrandchildHoldsTheChannel) {
  EXPECT_EQ(shell("sleep 100 & kill -SEGV $$").receive(60).text,
            "crashed with SIGSEGV (Segmentation fault)");
}

TEST(Process, ThrowsIfThereIsNoSuchProgram) {
  EXPECT_THROW(Process({"no-such-program"}), std::system_error);
}

}  // namespace
}  // namespace kvcontract
