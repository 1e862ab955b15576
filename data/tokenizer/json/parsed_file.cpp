#include "data/tokenizer/json/parsed_file.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <stdexcept>

#include "data/text/json_text.h"

namespace trainyard::data {
namespace {

namespace dom = simdjson::dom;

template <class T>
T value_as(simdjson::simdjson_result<dom::element> element, const char* problem) {
  T value;
  if (element.get(value) != simdjson::SUCCESS)
    throw std::invalid_argument(fmt::format("is no whole tokenizer ({})", problem));
  return value;
}

dom::object vocabulary_of(dom::element root) {
  return value_as<dom::object>(root["model"]["vocab"], "vocab must be an object");
}

nlohmann::json without_tables(dom::element element) {
  if (!element.is_object()) return nlohmann::json::parse(simdjson::minify(element));
  nlohmann::json fields = nlohmann::json::object();
  for (const auto [name, value] : dom::object(element))
    fields[name] = name == "vocab" || name == "merges" ? nlohmann::json() : without_tables(value);
  return fields;
}

}  // namespace

struct ParsedTokenizerFile::Tree {
  dom::parser parser;
  dom::element root;
};

ParsedTokenizerFile::ParsedTokenizerFile(const std::string& text)
    : tree_(std::make_unique<Tree>()) {
  if (tree_->parser.allocate(0, kDeepestJson) != simdjson::SUCCESS) throw std::bad_alloc();
  if (const simdjson::error_code error = tree_->parser.parse(text).get(tree_->root)) {
    parse_json(text);  // it explains most faults better
    throw std::invalid_argument(fmt::format("not valid JSON ({})", simdjson::error_message(error)));
  }
  fields_ = without_tables(tree_->root);
}

ParsedTokenizerFile::~ParsedTokenizerFile() = default;

std::size_t ParsedTokenizerFile::token_count() const { return vocabulary_of(tree_->root).size(); }

void ParsedTokenizerFile::for_each_token(const TokenVisitor& visit) const {
  for (const auto [name, id] : vocabulary_of(tree_->root))
    visit(name,
          id.is_uint64() ? nlohmann::json(static_cast<std::uint64_t>(id)) : without_tables(id));
}

// Old files write "a b", and new ones ["a", "b"].
void ParsedTokenizerFile::for_each_merge(const MergeVisitor& visit) const {
  constexpr const char* kProblem = "merges must be a list of pairs of tokens";
  for (const dom::element merge : value_as<dom::array>(tree_->root["model"]["merges"], kProblem)) {
    if (!merge.is_string()) {
      visit(value_as<std::string_view>(merge.at(0), kProblem),
            value_as<std::string_view>(merge.at(1), kProblem));
      continue;
    }
    const auto both = static_cast<std::string_view>(merge);
    const std::size_t space = std::min(both.find(' '), both.size());
    visit(both.substr(0, space), both.substr(std::min(space + 1, both.size())));
  }
}

std::string ParsedTokenizerFile::with(const nlohmann::json& changed) const {
  std::string text = changed.dump();
  text.pop_back();
  for (const auto [name, value] : dom::object(tree_->root)) {
    if (!changed.contains(name))
      text += fmt::format(",{}:{}", nlohmann::json(name).dump(), simdjson::minify(value));
  }
  return text + "}";
}

}  // namespace trainyard::data
