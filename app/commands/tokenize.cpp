#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <iterator>

#include "app/commands.h"
#include "app/outcomes.h"
#include "app/shared_flags.h"
#include "data/tokenizer/tokenizer.h"
#include "pipeline/config/sources.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/model_lookup.h"

namespace trainyard::app {
namespace {

struct TokenizeFlags {
  std::string model;
  bool decode = false;

  void declare(CLI::App& parser) {
    declare_model(parser, model);
    parser.add_flag("--decode", decode, "From a JSON array of ids to text");
  }
};

Outcome encode(const data::Tokenizer& tokenizer, const std::string& input) {
  const data::Utf8Stream::Text checked = data::Utf8Stream().push(input, /*last=*/true);
  if (checked.first_invalid != std::string::npos) {
    const auto line = 1 + std::ranges::count(input.substr(0, checked.first_invalid), '\n');
    throw std::invalid_argument(
        fmt::format("stdin:{}: is not valid UTF-8; convert it, as with iconv", line));
  }
  const Json tokens = tokenizer.encode(input);
  return {tokens, tokens.dump() + "\n"};
}

Outcome decode(const data::Tokenizer& tokenizer, const std::string& input) {
  const Json ids = Json::parse(input, nullptr, /*allow_exceptions=*/false);
  if (!ids.is_array())
    throw std::invalid_argument("stdin: must be a JSON array of ids, such as [17, 4]");
  std::vector<data::Token> tokens;
  for (const Json& id : ids) {
    if (!id.is_number_unsigned() ||
        id.get<std::uint64_t>() >= static_cast<std::uint64_t>(tokenizer.size())) {
      throw std::invalid_argument(
          fmt::format("stdin: item {} is no id of this tokenizer; ids go from 0 to {}",
                      tokens.size() + 1, tokenizer.size() - 1));
    }
    tokens.push_back(id);
  }
  const std::string text = tokenizer.decode(tokens);
  return {text, text};
}

Outcome execute_tokenize(const TokenizeFlags& flags, const CommonFlags& common) {
  const HeldFolder folder = find_model(resolve_model(std::filesystem::current_path(), flags.model),
                                       ModelParts::kTokenizer);
  const data::Tokenizer tokenizer = find_tokenizer(folder.path());
  if (common.dry_run)
    return plan_outcome({{"model", folder.path()}, {"vocab_size", tokenizer.size()}});
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  return flags.decode ? decode(tokenizer, input) : encode(tokenizer, input);
}

}  // namespace

Command tokenize_command() {
  return make_command("tokenize", "Turn stdin into a JSON array of token ids, or back",
                      "runs/experiment < notes.txt", execute_tokenize);
}

}  // namespace trainyard::app
