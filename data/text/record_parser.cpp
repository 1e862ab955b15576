#include "data/text/record_parser.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "data/text/json_text.h"

namespace trainyard::data {
namespace {

namespace dom = simdjson::dom;

nlohmann::ordered_json converted(dom::element element) {
  switch (element.type()) {
    case dom::element_type::ARRAY: {
      nlohmann::ordered_json items = nlohmann::ordered_json::array();
      for (const dom::element item : dom::array(element)) items.push_back(converted(item));
      return items;
    }
    case dom::element_type::OBJECT: {
      nlohmann::ordered_json fields = nlohmann::ordered_json::object();
      auto& entries = fields.get_ref<nlohmann::ordered_json::object_t&>();
      entries.reserve(dom::object(element).size());  // growing would copy them
      for (const auto [name, value] : dom::object(element))
        fields[std::string(name)] = converted(value);
      return fields;
    }
    case dom::element_type::STRING:
      return static_cast<std::string_view>(element);
    case dom::element_type::INT64:
      return static_cast<std::int64_t>(element);
    case dom::element_type::UINT64:
      return static_cast<std::uint64_t>(element);
    case dom::element_type::DOUBLE:
      return static_cast<double>(element);
    case dom::element_type::BOOL:
      return static_cast<bool>(element);
    default:
      return nullptr;
  }
}

std::string with_null_for_non_numbers(std::string_view text) {
  constexpr std::array<std::string_view, 3> kWords{"NaN", "Infinity", "-Infinity"};
  std::string result;
  for (JsonNesting nesting; !text.empty();) {
    const auto* word = nesting.in_string()
                           ? kWords.end()
                           : std::ranges::find_if(kWords, [&](std::string_view one) {
                               return text.starts_with(one);
                             });
    if (word == kWords.end()) {
      nesting.take(text[0]);
      result += text[0];
    } else {
      result += "null";
    }
    text.remove_prefix(word == kWords.end() ? 1 : word->size());
  }
  return result;
}

}  // namespace

struct RecordParser::Buffers {
  dom::parser parser;
};

RecordParser::RecordParser() : buffers_(std::make_unique<Buffers>()) {
  if (buffers_->parser.allocate(0, kDeepestJson) != simdjson::SUCCESS) throw std::bad_alloc();
}

RecordParser::~RecordParser() = default;

// What simdjson refuses goes to the other parser, which takes any number and explains a fault.
nlohmann::ordered_json RecordParser::parse(std::string& text) {
  const std::size_t size = text.size();
  text.append(simdjson::SIMDJSON_PADDING, ' ');
  dom::element root;
  const bool parsed =
      buffers_->parser.parse(text.data(), size, /*realloc_if_needed=*/false).get(root) ==
      simdjson::SUCCESS;
  text.resize(size);
  return parsed ? converted(root) : parse_ordered_json(with_null_for_non_numbers(text));
}

}  // namespace trainyard::data
