#include "headrace/text/languages.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "headrace/base/ascii.h"
#include "headrace/text/suggest.h"

namespace headrace {
namespace {

struct Language {
  std::string_view code;
  std::string_view name;
  std::string_view aliases;  // ISO 639 codes and other names, in lower case, between commas
};

constexpr auto kLanguages = std::to_array<Language>({
    {"af", "Afrikaans", "afr"},
    {"sq", "Albanian", "sqi,alb"},
    {"am", "Amharic", "amh"},
    {"ar", "Arabic", "ara,arb"},
    {"hy", "Armenian", "hye,arm"},
    {"as", "Assamese", "asm"},
    {"az", "Azerbaijani", "aze,azj,azeri"},
    {"ba", "Bashkir", "bak"},
    {"eu", "Basque", "eus,baq"},
    {"be", "Belarusian", "bel"},
    {"bn", "Bengali", "ben,bangla"},
    {"bs", "Bosnian", "bos"},
    {"br", "Breton", "bre"},
    {"bg", "Bulgarian", "bul"},
    {"my", "Burmese", "mya,bur,myanmar"},
    {"yue", "Cantonese", "zh-yue"},
    {"ca", "Catalan", "cat,valencian"},
    {"zh", "Chinese", "zho,chi,cmn,mandarin,mandarin chinese"},
    {"hr", "Croatian", "hrv"},
    {"cs", "Czech", "ces,cze"},
    {"da", "Danish", "dan"},
    {"nl", "Dutch", "nld,dut,flemish"},
    {"en", "English", "eng"},
    {"et", "Estonian", "est"},
    {"fo", "Faroese", "fao"},
    {"fi", "Finnish", "fin"},
    {"fr", "French", "fra,fre"},
    {"gl", "Galician", "glg"},
    {"ka", "Georgian", "kat,geo"},
    {"de", "German", "deu,ger"},
    {"el", "Greek", "ell,gre"},
    {"gu", "Gujarati", "guj"},
    {"ht", "Haitian Creole", "hat,haitian"},
    {"ha", "Hausa", "hau"},
    {"haw", "Hawaiian", ""},
    {"he", "Hebrew", "heb,iw"},
    {"hi", "Hindi", "hin"},
    {"hu", "Hungarian", "hun"},
    {"is", "Icelandic", "isl,ice"},
    {"id", "Indonesian", "ind,in"},
    {"it", "Italian", "ita"},
    {"ja", "Japanese", "jpn"},
    {"jw", "Javanese", "jv,jav"},
    {"kn", "Kannada", "kan"},
    {"kk", "Kazakh", "kaz"},
    {"km", "Khmer", "khm"},
    {"ko", "Korean", "kor"},
    {"lo", "Lao", ""},
    {"la", "Latin", "lat"},
    {"lv", "Latvian", "lav,lvs"},
    {"ln", "Lingala", "lin"},
    {"lt", "Lithuanian", "lit"},
    {"lb", "Luxembourgish", "ltz,letzeburgesch"},
    {"mk", "Macedonian", "mkd,mac"},
    {"mg", "Malagasy", "mlg"},
    {"ms", "Malay", "msa,may,zsm"},
    {"ml", "Malayalam", "mal"},
    {"mt", "Maltese", "mlt"},
    {"mi", "Maori", "mri,mao"},
    {"mr", "Marathi", "mar"},
    {"mn", "Mongolian", "mon,khk"},
    {"ne", "Nepali", "nep,npi"},
    {"no", "Norwegian", "nor,nb,nob,bokmal,bokmål"},
    {"nn", "Nynorsk", "nno,norwegian nynorsk"},
    {"oc", "Occitan", "oci"},
    {"ps", "Pashto", "pus,pushto"},
    {"fa", "Persian", "fas,per,pes,farsi"},
    {"pl", "Polish", "pol"},
    {"pt", "Portuguese", "por"},
    {"pa", "Punjabi", "pan,panjabi"},
    {"ro", "Romanian", "ron,rum,moldavian,moldovan"},
    {"ru", "Russian", "rus"},
    {"sa", "Sanskrit", "san"},
    {"sr", "Serbian", "srp"},
    {"sn", "Shona", "sna"},
    {"sd", "Sindhi", "snd"},
    {"si", "Sinhala", "sin,sinhalese"},
    {"sk", "Slovak", "slk,slo"},
    {"sl", "Slovenian", "slv,slovene"},
    {"so", "Somali", "som"},
    {"es", "Spanish", "spa,castilian"},
    {"su", "Sundanese", "sun"},
    {"sw", "Swahili", "swa,swh"},
    {"sv", "Swedish", "swe"},
    {"tl", "Tagalog", "tgl,fil,filipino"},
    {"tg", "Tajik", "tgk"},
    {"ta", "Tamil", "tam"},
    {"tt", "Tatar", "tat"},
    {"te", "Telugu", "tel"},
    {"th", "Thai", "tha"},
    {"bo", "Tibetan", "bod,tib"},
    {"tr", "Turkish", "tur"},
    {"tk", "Turkmen", "tuk"},
    {"uk", "Ukrainian", "ukr"},
    {"ur", "Urdu", "urd"},
    {"uz", "Uzbek", "uzb,uzn"},
    {"vi", "Vietnamese", "vie"},
    {"cy", "Welsh", "cym,wel"},
    {"yi", "Yiddish", "yid"},
    {"yo", "Yoruba", "yor"},
});

const Language* find_language(std::string_view lower) {
  for (const Language& language : kLanguages) {
    if (lower == language.code || lower == ascii_lower(language.name)) return &language;
    for (const auto alias : std::views::split(language.aliases, ',')) {
      if (std::ranges::equal(alias, lower)) return &language;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<std::string> whisper_language_code(std::string_view code_or_name) {
  std::string tag = ascii_lower(trim(code_or_name));
  std::ranges::replace(tag, '_', '-');
  // Script and region are dropped from the right, so that "zh-yue-HK" stops at Cantonese.
  while (true) {
    if (const Language* language = find_language(tag)) return std::string(language->code);
    const size_t dash = tag.rfind('-');
    if (dash == std::string::npos) return std::nullopt;
    tag.resize(dash);
  }
}

std::string_view whisper_language_name(std::string_view code_or_name) {
  const std::optional<std::string> code = whisper_language_code(code_or_name);
  return code ? find_language(*code)->name : std::string_view();
}

std::vector<std::string> nearest_whisper_languages(std::string_view typed) {
  // Countries' codes are often typed for their languages', and spelling alone would point elsewhere.
  static constexpr auto kCountries = std::to_array<std::array<std::string_view, 2>>(
      {{"cn", "zh"}, {"cz", "cs"}, {"dk", "da"}, {"gr", "el"}, {"jp", "ja"}, {"kr", "ko"}, {"se", "sv"}, {"ua", "uk"}});
  std::vector<std::string> spellings;
  spellings.reserve(kLanguages.size());
  for (const Language& language : kLanguages) spellings.emplace_back(language.name);
  std::vector<std::string> nearest = nearest_strings(typed, spellings);
  for (const auto& [country, code] : kCountries) {
    if (ascii_lower(typed) == country) nearest = {std::string(code)};
  }
  for (std::string& spelling : nearest) {
    const Language* language = find_language(ascii_lower(spelling));
    spelling = fmt::format("{} ({})", language->name, language->code);
  }
  return nearest;
}

}  // namespace headrace
