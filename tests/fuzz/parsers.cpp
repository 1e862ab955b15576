// A libFuzzer target for the parser that $PARSER names. Refusing an input is right; any other
// exception, and whatever the sanitizers find, is a fault.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <sstream>

#include "data/chat/example_encoder.h"
#include "data/corpus/documents.h"
#include "data/remote/aws_profile.h"
#include "data/remote/url.h"
#include "data/text/json_text.h"
#include "data/text/utf8.h"
#include "data/tokenizer/json/json_codec.h"
#include "data/tokenizer/sentencepiece_codec.h"
#include "data/tokenizer/word_cache.h"
#include "models/formats/safetensors.h"
#include "pipeline/sweep/matrix.h"

namespace trainyard {
namespace {

void insist(bool holds) {
  if (!holds) std::abort();
}

std::filesystem::path as_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  insist(ftruncate(file, 0) == 0 &&
         pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return "/proc/self/fd/" + std::to_string(file);
}

// The length picks the settings, so that a seed is an ordinary file.
void read_corpus(std::string_view bytes, data::Format format) {
  const std::size_t choice = bytes.size();
  data::ReadOptions options{.format = format,
                            .unit = static_cast<data::DocumentUnit>(choice % 3),
                            .decoding = {choice % 11 == 0 ? "shift_jis" : "utf-8", choice % 2 == 0},
                            .quoted_cells = choice % 7 != 0,
                            .skips_bad_records = choice % 5 != 0};
  if (format != data::Format::kText && choice % 3 == 1)
    options.examples = {.messages_field = choice % 2 == 0 ? "messages" : ""};
  if (format != data::Format::kText && choice % 3 == 2)
    options.examples = {data::FieldTemplate("{id}"), data::FieldTemplate("{text}")};
  data::Omissions omissions;
  bool is_open = false;
  data::read_documents(
      as_file(bytes), options,
      [&](const data::Piece& piece) {
        insist(piece.starts_document != std::exchange(is_open, !piece.ends_document));
        insist(data::Utf8Stream().push(piece.text, true).first_invalid == std::string::npos);
      },
      omissions);
  insist(!is_open);
}

void use_codec(const data::Codec& codec) {
  data::WordCache words;
  std::vector<data::Token> tokens;
  codec.encode(" The  tram\n\u2581漢 12</s>", data::TextKind::kMarkup, tokens, &words);
  for (const data::Token token : tokens) insist(token >= 0 && token < std::ssize(codec.bytes));
  insist(!codec.files().empty());
}

// With a space before each stretch, so that its tokens do not spell the text exactly.
data::Tokenizer byte_tokenizer() {
  nlohmann::json vocabulary;
  for (int byte = 0; byte < 256; ++byte) vocabulary[fmt::format("<0x{:02X}>", byte)] = byte;
  const nlohmann::json file{
      {"added_tokens", {{{"id", 256}, {"content", "</s>"}}, {{"id", 257}, {"content", "<|end|>"}}}},
      {"normalizer", {{"type", "Prepend"}, {"prepend", " "}}},
      {"decoder", {{"type", "ByteFallback"}}},
      {"model",
       {{"type", "BPE"},
        {"byte_fallback", true},
        {"vocab", vocabulary},
        {"merges", nlohmann::json::array()}}}};
  return {data::json_codec(file.dump(), {}), {256, 256, {}, {}, ""}};
}

void render_template(std::string_view source) {
  static const data::Tokenizer bytes = byte_tokenizer();
  static const data::Record record{data::parse_ordered_json(R"({"tools": [{"name": "f", "n": 1.5}],
      "messages": [{"role": "system", "content": " é\n"}, {"role": "user", "content": "b"},
                   {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"x": [1, null]}}]},
                   {"role": "tool", "content": ""}, {"role": "assistant", "content": "<think>c</think>d"}]})"),
                                   "chat:1"};
  const data::ExampleFormat format;
  const data::Tokenizer tokenizer = data::for_fine_tuning(
      bytes.with_chat_template(data::Utf8Stream().push(source, true).text), format);
  data::LackingFields lacking;
  const data::EncodedExample encoded =
      data::ExampleEncoder(tokenizer, format).encode(format.read(record, lacking));
  insist(encoded.tokens.size() == encoded.is_target.size() && encoded.is_target.back() == 1);
}

void read_weights(std::string_view bytes) {
  models::SafetensorsReader reader(as_file(bytes));
  for (const std::string& name : reader.names()) {
    if (!name.ends_with("norm.weight")) continue;
    reader.read_into(name, at::empty({8}));
    insist(reader.read_bytes(name).numel() >= 16);
  }
}

void read_config(std::string_view text) {
  const Config config(read_config_file(as_file(text)));
  static_cast<void>((*config.nightly.schedule).as_calendar_events());
  if (config.sweep.has_trials()) sweep::expand_matrix(config);
}

// The first line is a URL, the second a key of a listing, and the rest an AWS credentials file.
void read_remote_names(std::string_view bytes) {
  std::istringstream lines(data::Utf8Stream().push(bytes, true).text);
  std::string url;
  std::string key;
  std::getline(std::getline(lines, url), key);
  if (url.starts_with("s3://") && remote::problem_with_url(url).empty()) {
    const std::string pattern = remote::S3Url(url).key;
    insist(pattern.starts_with(remote::literal_start(pattern)));
    static_cast<void>(remote::matches_glob(pattern, key));
  }
  setenv("AWS_SHARED_CREDENTIALS_FILE", as_file(bytes).c_str(), 1);
  insist(!remote::AwsProfile::read().region.empty());
}

}  // namespace
}  // namespace trainyard

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace trainyard;
  using Bytes = std::string_view;
  static const std::map<std::string, void (*)(Bytes)> parsers{
      {"text", [](Bytes input) { read_corpus(input, data::Format::kText); }},
      {"csv", [](Bytes input) { read_corpus(input, data::Format::kCsv); }},
      {"json", [](Bytes input) { read_corpus(input, data::Format::kJson); }},
      {"jinja", render_template},
      {"tokenizer", [](Bytes input) { use_codec(*data::json_codec(std::string(input))); }},
      {"sentencepiece",
       [](Bytes input) { use_codec(*data::sentencepiece_codec(std::string(input))); }},
      {"safetensors", read_weights},
      {"config", read_config},
      {"remote", read_remote_names}};
  static const auto parse = parsers.at(std::getenv("PARSER"));
  try {
    parse({bytes, size});
  } catch (const std::invalid_argument&) {
    return 0;
  }
  return 0;
}
