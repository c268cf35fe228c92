#include "headrace/base/process.h"

#include <gmock/gmock.h>

#include <csignal>

#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/base/temporary_folder.h"

namespace headrace {
namespace {

constexpr double kPatience = 600;  // only a guard against a hang

ProcessOptions shell(const std::string& script, int grace_seconds = 0) {
  return {.command = {"sh", "-c", script}, .grace_seconds = grace_seconds};
}

TEST(Process, TalksInLinesAndGivesItsStatus) {
  Process process(shell("read word; echo \"$word $word\"; exit 3"));
  EXPECT_EQ(process.read_line(0), std::nullopt);
  EXPECT_FALSE(process.wait(0));
  process.write_line("again");
  EXPECT_EQ(process.read_line(kPatience), "again again");
  EXPECT_EQ(process.read_line(kPatience), std::nullopt);
  EXPECT_TRUE(process.output_ended());
  EXPECT_EQ(process.wait(kPatience)->describe(), "exited with status 3");
  process.write_line("to nobody");
}

TEST(Process, LogsBothStreamsAndHasTheVariablesGiven) {
  const TemporaryFolder folder;
  fs::create_directories(folder.path());
  ProcessOptions options = shell("echo $HOME; echo trouble >&2");
  options.variables = {"HOME=elsewhere"};
  options.log = folder.path() / "log";
  EXPECT_TRUE(Process(options).wait(kPatience)->ok());
  EXPECT_EQ(read_file(options.log), "elsewhere\ntrouble\n");
}

TEST(Process, NamesAProgramThatIsMissing) {
  EXPECT_THAT([] { Process({.command = {"no-such-program"}}); },
              testing::ThrowsMessage<UsageError>(testing::HasSubstr("cannot start no-such-program")));
}

TEST(Process, GivesAGrandchildItsGraceThoughItsParentEndsAtOnce) {
  Process process(
      shell("(trap 'sleep 0.2; echo tidied; exit' TERM; echo ready; while :; do sleep 1; done) 2>&- & wait", 600));
  ASSERT_EQ(process.read_line(kPatience), "ready");
  EXPECT_EQ(process.stop().signal, SIGTERM);
  EXPECT_EQ(process.read_line(kPatience), "tidied");
}

TEST(Process, KillsWhatIgnoresTheRequestToEnd) {
  Process process(shell("trap '' TERM; echo ready; sleep 3600", 1));
  ASSERT_EQ(process.read_line(kPatience), "ready");
  EXPECT_EQ(process.stop().signal, SIGKILL);
}

TEST(Process, EndsAGrandchildThatIsInAGroupOfItsOwn) {
  Process process(shell("timeout 3600 sh -c 'echo ready; exec sleep 3600' & wait", 600));
  ASSERT_EQ(process.read_line(kPatience), "ready");
  process.stop();
  EXPECT_EQ(process.read_line(kPatience), std::nullopt);
  EXPECT_TRUE(process.output_ended());  // which the grandchild would have kept open
}

}  // namespace
}  // namespace headrace
