#include "headrace/text/scripts.h"

#include <vector>

#include "headrace/text/characters.h"
#include "headrace/text/language_tags.h"

namespace headrace {
namespace {

// Some of ISO 15924's codes are for a mix or a style of scripts, and no character has them.
std::vector<UScriptCode> scripts_in(const std::string& code) {
  if (code == "Hans" || code == "Hant") return {USCRIPT_HAN};
  if (code == "Jpan") return {USCRIPT_HAN, USCRIPT_HIRAGANA, USCRIPT_KATAKANA};
  if (code == "Kore") return {USCRIPT_HAN, USCRIPT_HANGUL};
  return {static_cast<UScriptCode>(u_getPropertyValueEnum(UCHAR_SCRIPT, code.c_str()))};
}

}  // namespace

std::function<bool(std::string_view)> script_test(std::string_view language) {
  const std::optional<LanguageParts> parts = parse_language(language);
  if (!parts || parts->script.empty()) return {};
  std::vector<UScriptCode> scripts = scripts_in(parts->script);
  scripts.insert(scripts.end(), {USCRIPT_COMMON, USCRIPT_INHERITED});
  return [scripts](std::string_view text) {
    return 0 == first_character(text, [&](UChar32 character) {
             const auto has = [&](UScriptCode script) { return uscript_hasScript(character, script) != 0; };
             return character >= 0x80 && u_isalpha(character) != 0 && std::ranges::none_of(scripts, has);
           });
  };
}

}  // namespace headrace
