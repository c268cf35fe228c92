#include <gmock/gmock.h>

#include "headrace/base/error.h"
#include "headrace/text/language_list.h"
#include "headrace/text/scripts.h"

namespace headrace {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Codes = std::vector<std::string>;

// The model's code that serves, or "none".
std::string served(const Codes& codes, std::string_view typed, Side side = Side::target) {
  const std::optional<size_t> found = LanguageList(side, codes).find(typed);
  return found ? codes[*found] : "none";
}

TEST(LanguageTag, AllSpellingsOfALanguageGiveOneTag) {
  const std::vector<Codes> groups = {
      {"zh", "zh-CN", "zho_Hans", "cmn_Hans", "chi", "Chinese", "cHINESE", "Mandarin", "Simplified Chinese"},
      {"zh-Hant", "zh-TW", "ZH_tw", "zh-HK", "zho_Hant", "Traditional Chinese", "Chinese (Traditional)"},
      {"de", "deu", "ger", "deu_Latn", " German "},
      {"nb", "nob", "nob_Latn", "Norwegian Bokmål", "BOKMÅL"},
      {"ar", "ara", "arb_Arab"},
      {"fa", "pes_Arab", "fas", "Persian", "Farsi"},
      {"sw", "swh_Latn", "swa"},
      {"he", "iw", "heb_Hebr"},
      {"ko", "kor_Hang"},
      {"bn", "Bengali", "Bangla"},
      {"fil", "tl", "tgl_Latn", "Tagalog"},
      {"pt-BR", "pt_br", "Brazilian Portuguese"},
      {"sr", "srp_Cyrl", "Serbian"},
      {"sr-Latn", "srp_Latn", "sh", "Serbian (Latin)"},
      {"sr-Latn-ME", "sr-ME"},
      {"sr-Cyrl-ME"},
      {"tw", "twi_Latn"},
  };
  for (const Codes& group : groups) {
    for (const std::string& typed : group) EXPECT_EQ(language_tag(typed), group.front()) << typed;
  }
}

TEST(LanguageTag, WhatIsNoLanguageGivesNothing) {
  for (const char* typed : {"", " ", "xx", "cn", "auto", "und", "mul", "Germna", "en/../de", "de-", "\xff", "x-a"}) {
    EXPECT_EQ(language_tag(typed), std::nullopt) << typed;
  }
  EXPECT_EQ(language_tag(std::string(100'000, 'a')), std::nullopt);
  EXPECT_EQ(language_tag(std::string_view("de\0x", 4)), std::nullopt);
}

TEST(LanguageTag, NamesAreEnglish) {
  EXPECT_EQ(language_name("de"), "German");
  EXPECT_EQ(language_name("zh-Hant"), "Chinese (Traditional)");
  EXPECT_EQ(language_name("pt-BR"), "Portuguese (Brazil)");
}

TEST(LanguageList, ABroadCodeAndItsStandardServeForEachOther) {
  const Codes flores = {"nno_Latn", "nob_Latn", "arz_Arab", "arb_Arab", "prs_Arab", "pes_Arab", "pbt_Arab", "sat_Beng"};
  EXPECT_EQ(served(flores, "no"), "nob_Latn");
  EXPECT_EQ(served(flores, "ar-EG"), "arb_Arab");
  EXPECT_EQ(served(flores, "fa"), "pes_Arab");
  EXPECT_EQ(served(flores, "Dari"), "prs_Arab");
  EXPECT_EQ(served(flores, "Pashto"), "pbt_Arab");
  EXPECT_EQ(served(flores, "Santali"), "sat_Beng");
  EXPECT_EQ(served({"no", "sv"}, "nb-NO"), "no");
  EXPECT_EQ(served({"no", "sv"}, "nn"), "none");
}

TEST(LanguageList, ARegionIsKeptWhereTheModelHasIt) {
  EXPECT_EQ(served({"fr_CA", "fr"}, "fr-CA"), "fr_CA");
  EXPECT_EQ(served({"fr_CA", "fr"}, "fr-CH"), "fr");
  EXPECT_EQ(served({"por_Latn"}, "pt-BR"), "por_Latn");
  EXPECT_EQ(served({"por", "pob"}, "pt-BR"), "pob");
  EXPECT_EQ(served({"pob", "por"}, "pt"), "por");
  EXPECT_EQ(served({"swc"}, "sw"), "none");
}

TEST(LanguageList, OneScriptIsNeverWrittenForAnother) {
  EXPECT_EQ(served({"zh"}, "zh-TW"), "none");
  EXPECT_EQ(served({"cmn_Hant"}, "zh"), "none");
  EXPECT_EQ(served({"srp_Cyrl"}, "sr-Latn"), "none");
  EXPECT_EQ(served({"sr"}, "sr-ME"), "none");
  EXPECT_EQ(served({"hi"}, "hi-Latn"), "none");
  EXPECT_EQ(served({"sr", "sh"}, "sr-Latn"), "sh");
  EXPECT_EQ(served({"cmn", "cmn_Hant", "cmn_Hans"}, "zh"), "cmn_Hans");
}

TEST(LanguageList, APlainCodeReadsBothScriptsOfChineseAndSerbian) {
  EXPECT_EQ(served({"zh"}, "zh-TW", Side::source), "zh");
  EXPECT_EQ(served({"zh", "zh_Hant"}, "zh-TW", Side::source), "zh_Hant");
  EXPECT_EQ(served({"sr"}, "sr-Latn", Side::source), "sr");
  EXPECT_EQ(served({"srp_Cyrl"}, "sr-Latn", Side::source), "none");
}

TEST(LanguageList, ACodeThatOnlyTheModelKnowsAnswersToItsSpelling) { EXPECT_EQ(served({"de", "ber"}, "BER"), "ber"); }

TEST(LanguageList, ARefusalGivesTheNearestNames) {
  const LanguageList list(Side::target, {"de", "ja", "zh", "sr", "sk"});
  for (const auto& [typed, advice] : std::vector<std::pair<std::string, std::string>>{
           {"Germna", R"("Germna" is not a language's code or English name. Did you mean German (de)?)"},
           {"jp", "Did you mean Japanese (ja)?"},
           {"cn", "Did you mean Chinese (zh)?"},
           {"sr-Latn", "does not translate into Serbian (Latin) (sr-Latn). Did you mean Serbian (sr)"},
           {"fi", "does not translate into Finnish (fi). It translates into German (de), Japanese (ja), "}}) {
    EXPECT_THAT([&] { return list.choose(typed); }, ThrowsMessage<UsageError>(HasSubstr(advice)));
  }
}

TEST(Scripts, ALanguageTakesItsOwnLettersAndPlainLatinOnes) {
  const auto chinese = script_test("zho_Hans");
  for (const char* text : {"连衣裙", "，", "iPhone", "18%", ""}) EXPECT_TRUE(chinese(text)) << text;
  for (const char* text : {"かな", "привет", "für", "裙é"}) EXPECT_FALSE(chinese(text)) << text;
  EXPECT_TRUE(script_test("Japanese")("食べるラーメン"));
  EXPECT_TRUE(script_test("de")("Größe"));
  EXPECT_FALSE(script_test("de")("λόγος"));
  EXPECT_FALSE(script_test(""));
}

}  // namespace
}  // namespace headrace
