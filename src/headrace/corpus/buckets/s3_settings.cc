#include "headrace/corpus/buckets/s3_settings.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <optional>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/base/system.h"
#include "headrace/corpus/buckets/s3.h"
#include "headrace/corpus/input/json_fields.h"
#include "headrace/remote/http.h"

namespace headrace {
namespace {

constexpr std::string_view kGatewayBuckets = "hf://buckets/";
constexpr const char* kUsualRegion = "us-east-1";

using Profile = std::map<std::string, std::string>;

std::optional<std::string> first_set(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (const std::optional<std::string> value = environment(name)) return std::string(trim(*value));
  }
  return std::nullopt;
}

// The AWS SDK's reader finds no keys, and says nothing, after a byte-order mark or if their names are in capitals.
// Settings that are nested under `s3 =` count as the section's own. Returns whether the section is there.
bool read_section(const char* variable, std::string_view usual_name, const std::string& section, Profile& profile) {
  std::ifstream file(
      environment(variable).value_or(fmt::format("{}/.aws/{}", environment("HOME").value_or(""), usual_name)));
  bool found = false;
  bool within = false;
  for (std::string text; std::getline(file, text);) {
    const std::string_view line = trim(without_bom(text));
    if (line.starts_with('[')) {
      std::string_view name = trim(line.substr(1, line.find(']') - 1));
      if (name.starts_with("profile ")) name = trim(name.substr(name.find(' ')), " \"");
      within = name == section;
      found |= within;
    } else if (const size_t equals = line.find('='); within && equals != std::string_view::npos) {
      const std::string_view value = line.substr(equals + 1);
      profile[ascii_lower(trim(line.substr(0, equals)))] =
          trim(value.substr(0, std::min(value.find(" #"), value.find(" ;"))));
    }
  }
  return found;
}

std::optional<Profile> read_profile(const std::string& name) {
  Profile profile;
  const bool configured = read_section("AWS_CONFIG_FILE", "config", name, profile);
  if (!read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name, profile) && !configured) return std::nullopt;
  return profile;
}

Profile chosen_profile() {
  const std::string name = first_set({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}).value_or("default");
  const std::optional<Profile> profile = read_profile(name);
  if (!profile && name != "default") {
    throw UsageError("AWS_PROFILE is \"{}\", and neither ~/.aws/config nor ~/.aws/credentials has that profile.", name);
  }
  return profile.value_or(Profile());
}

S3Keys keys_in(Profile profile) {
  return {profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]};
}

S3Keys keys_in_variables() {
  const auto value = [](const char* name) { return first_set({name}).value_or(""); };
  return {value("AWS_ACCESS_KEY_ID"), value("AWS_SECRET_ACCESS_KEY"), value("AWS_SESSION_TOKEN")};
}

// Keys of AWS are never shown to the gateway, so that one job can read from the one and write to the other.
std::optional<S3Keys> gateway_keys() {
  const auto fits = [](const S3Keys& keys) { return keys.key.starts_with("HFAK"); };
  if (S3Keys keys = keys_in_variables(); fits(keys)) return keys;
  for (const std::string& name : {first_set({"AWS_PROFILE"}).value_or("default"), std::string("hf")}) {
    if (S3Keys keys = keys_in(read_profile(name).value_or(Profile())); fits(keys)) return keys;
  }
  return std::nullopt;
}

bool needs_sdk(const Profile& profile) {
  constexpr std::array kSettings{"sso_session", "sso_start_url", "credential_process", "role_arn", "login_session"};
  return std::ranges::any_of(kSettings, [&](const char* name) { return profile.contains(name); }) ||
         first_set({"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                    "AWS_CONTAINER_CREDENTIALS_FULL_URI"}) ||
         ascii_lower(first_set({"AWS_EC2_METADATA_DISABLED"}).value_or("")) == "false";
}

std::function<S3Keys()> fixed(S3Keys keys) {
  if (keys.key.empty() != keys.secret.empty()) {
    throw UsageError("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set, or is in the profile. Set both.");
  }
  return [keys = std::move(keys)] { return keys; };
}

// The name is not shown, as it may be key:secret@host.
void check_name(std::string_view name) {
  const auto fits = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '_';
  };
  if (!name.empty() && name[0] != '.' && std::ranges::all_of(ascii_lower(name), fits)) return;
  throw UsageError(
      "a bucket's URL is s3://BUCKET/PATH or hf://buckets/NAMESPACE/BUCKET/PATH, where those names hold only letters, "
      "digits, dots, dashes and underscores. Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
}

std::string checked_address(std::string_view address, std::string_view variable) {
  std::string plain(trim(address, "/"));
  if (url_origin(plain).empty() || plain.find('@') != std::string::npos) {
    throw UsageError("{} must be an address such as https://host or http://localhost:9000.", variable);
  }
  return plain;
}

S3Settings gateway_settings(std::string_view bucket) {
  const std::string_view names = bucket.substr(std::min(kGatewayBuckets.size(), bucket.size()));
  const size_t slash = names.find('/');
  check_name(names.substr(0, slash));
  check_name(slash == std::string_view::npos ? "" : names.substr(slash + 1));
  std::optional<S3Keys> keys = gateway_keys();
  if (!keys) {
    throw UsageError(
        "{} needs S3 keys. At https://huggingface.co/settings/tokens, choose \"Generate S3 credentials\" in a token's "
        "menu, and set AWS_ACCESS_KEY_ID (HFAK...) and AWS_SECRET_ACCESS_KEY. Or use the headrace command of the "
        "Python package, which needs only HF_TOKEN.",
        bucket);
  }
  const std::string gateway = first_set({"HEADRACE_HF_GATEWAY"}).value_or("https://s3.hf.co");
  return {.bucket = std::string(bucket),
          .endpoint = fmt::format("{}/{}", checked_address(gateway, "HEADRACE_HF_GATEWAY"), names.substr(0, slash)),
          .region = kUsualRegion,
          .keys = fixed(std::move(*keys))};
}

}  // namespace

bool has_gateway_keys() { return gateway_keys().has_value(); }

S3Settings s3_settings(std::string_view bucket) {
  if (bucket.starts_with("hf://")) return gateway_settings(bucket);
  const std::string_view name = bucket.substr(bucket.rfind('/') + 1);
  check_name(name);
  Profile profile = chosen_profile();
  S3Settings settings{
      .bucket = std::string(bucket),
      .endpoint = first_set({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}).value_or(profile["endpoint_url"]),
      .region = first_set({"AWS_REGION", "AWS_DEFAULT_REGION"}).value_or(profile["region"]),
      .certificates = first_set({"AWS_CA_BUNDLE"}).value_or(profile["ca_bundle"])};
  if (!settings.endpoint.empty()) settings.endpoint = checked_address(settings.endpoint, "AWS_ENDPOINT_URL");
  if (settings.region.empty()) settings.region = kUsualRegion;
  // A dot in the name would not fit AWS's certificate.
  const bool suits_host = settings.endpoint.empty() && name.find_first_of("._") == std::string_view::npos;
  const std::string& style = profile["addressing_style"];
  settings.bucket_in_host = style == "virtual" || (style != "path" && suits_host);

  S3Keys keys = keys_in_variables();
  const bool in_variables = !keys.key.empty() || !keys.secret.empty();
  if (!in_variables) keys = keys_in(profile);
  if (in_variables || !keys.key.empty() || !needs_sdk(profile)) {
    settings.keys = fixed(std::move(keys));
  } else {
    settings.keys = keys_from_sdk;
  }
  return settings;
}

std::string s3_variables() {
  std::string values;
  for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE",
                           "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3",
                           "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "HEADRACE_HF_GATEWAY"}) {
    values += environment(name).value_or("") + '\n';
  }
  return values;
}

}  // namespace headrace
