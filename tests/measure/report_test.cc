#include <gmock/gmock.h>

#include <cmath>

#include "headrace/measure/report/chart_layout.h"
#include "headrace/measure/report/formats.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Report with_everywhere(const std::string& text) {
  return {.title = text,
          .clock = text,
          .facts = {{text, text}},
          .blocks = {ReportNote{text}, ReportTable{text, {text}, {{text}}},
                     ReportChart{text, text, text, {{text, {{1, 2, text, true}}}}, std::pair(text, 1.0)},
                     ReportBars{text, text, {{text, 1}}}, ReportChanges{text, {{text, text, text + " more"}}}}};
}

std::vector<std::string> texts_of(const std::vector<ChartTick>& ticks) {
  std::vector<std::string> texts(ticks.size());
  std::ranges::transform(ticks, texts.begin(), &ChartTick::text);
  return texts;
}

TEST(Report, MarkupStaysTextInThePage) {
  const std::string page = html_page(with_everywhere("\"><img src=x>{{ 6 * 7 }}\xff"));
  EXPECT_THAT(page, Not(HasSubstr("<img")));
  EXPECT_THAT(page, Not(HasSubstr("\xff")));
  EXPECT_THAT(page, HasSubstr("<h1>&quot;&gt;&lt;img src=x&gt;{{ 6 * 7 }}\uFFFD</h1>"));
  EXPECT_THAT(page, HasSubstr("<mark>more</mark>"));
}

TEST(Report, MarkupStaysTextInMarkdown) {
  const auto note = [](const std::string& text) { return markdown_text({.blocks = {ReportNote{text}}}); };
  EXPECT_THAT(note("<b>&amp; ![a](b) `c`\n# d|e"), HasSubstr("\n&lt;b&gt;&amp;amp; !\\[a\\](b) \\`c\\` \\# d\\|e\n"));
  EXPECT_THAT(note("    - a-b"), HasSubstr("\n\\- a-b\n"));
  EXPECT_THAT(note("12. or 1.5"), HasSubstr("\n12\\. or 1.5\n"));
  EXPECT_THAT(note("http://a.example www.b.example"), HasSubstr("\nhttp\\://a.example www\\.b.example\n"));
  EXPECT_THAT(markdown_text(with_everywhere("<b>")), Not(HasSubstr("<")));
}

TEST(Report, ATerminalsTableLinesUpWideCharactersAndTakesNoEscapes) {
  const ReportTable table = {"Speed", {"name", "rows/s"}, {{"红色", "5"}, {"a\x1b[2J", "120.5"}}};
  EXPECT_EQ(terminal_text({.blocks = {table, ReportBars{.title = "unseen"}, ReportNote{"slow", true}}}),
            "Speed\n  name   rows/s\n  红色        5\n  a [2J   120.5\n\nwarning: slow\n");
}

TEST(ChartLayout, AxesHaveRoundStepsThatCoverThePointsAndTheLevel) {
  const ChartLayout layout =
      lay_out({.series = {{"", {{1, 0.97, ""}, {2.5, 1.0, ""}, {NAN, 9, ""}}, false}}, .level = {{"", 0.9}}});
  EXPECT_THAT(texts_of(layout.x_ticks), ElementsAre("0.5", "1.0", "1.5", "2.0", "2.5", "3.0"));
  EXPECT_THAT(texts_of(layout.y_ticks), ElementsAre("0.88", "0.90", "0.92", "0.94", "0.96", "0.98", "1.00", "1.02"));
  ASSERT_EQ(layout.series[0].size(), 2);
  EXPECT_NEAR(layout.series[0][1].x, layout.x_ticks[4].at, 1e-6);
  EXPECT_NEAR(layout.series[0][1].y, layout.y_ticks[6].at, 1e-6);
  EXPECT_NEAR(layout.level.value_or(ChartTick()).at, layout.y_ticks[1].at, 1e-6);
}

TEST(ChartLayout, CountsGetWholeStepsFromZero) {
  EXPECT_THAT(texts_of(lay_out({.series = {{"", {{1, 5, ""}, {2, 9, ""}}}}}).x_ticks), ElementsAre("0", "1", "2", "3"));
  EXPECT_THAT(texts_of(lay_out({}).x_ticks), ElementsAre("0", "1"));
}

TEST(ChartLayout, LabelsOfPointsInOnePlaceGoOnLinesOfTheirOwn) {
  const ChartPoint point = {3, 3, "a label", true};
  const auto labels = lay_out({.series = {{"", {point, point, point}, false}}}).labels;
  ASSERT_EQ(labels.size(), 3);
  EXPECT_GE(labels[1].y - labels[0].y, 12);
  EXPECT_GE(labels[2].y - labels[1].y, 12);
}

}  // namespace
}  // namespace headrace
