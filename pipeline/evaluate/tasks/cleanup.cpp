#include "pipeline/evaluate/tasks/cleanup.h"

#include <fmt/format.h>

#include "data/text/regex.h"
#include "data/text/white_space.h"

namespace trainyard::tasks {
namespace {

using data::Regex;
using data::replace_all;

// WikiHow's items have their markup in square brackets.
std::string without_markup(const std::string& text) {
  static const Regex tag(R"(\[[^\]\n]*\])");
  return replace_all(tag.replace(replace_all(data::trim(text), " [title]", ". "), ""), "  ", " ");
}

// WikiText has a space around every token. The order of the steps matters.
std::string detokenized(std::string text) {
  text = replace_all(text, "s '", "s'");
  text = Regex("/' [0-9]/").replace(text, "/'[0-9]/");
  for (const std::string joiner : {"-", ",", "."})
    text = replace_all(text, fmt::format(" @{}@ ", joiner), joiner);
  for (const std::string stop : {": ", "; ", ". ", "! ", "? ", ", "})
    text = replace_all(text, fmt::format(" {}", stop), stop);
  for (const std::string pair : {"()", "[]", "{}", "\"\"", "''"}) {
    const Regex enclosed(fmt::format(R"(\{0}\s*([^\{1}]*?)\s*\{1})", pair[0], pair[1]));
    text = enclosed.replace(text, pair.substr(0, 1), /*keep_group=*/true, pair.substr(1));
  }
  for (const std::string heading : {"= = = =", "= = =", "= ="})
    text = replace_all(text, heading, replace_all(heading, " ", ""));
  for (const auto& [from, to] : std::initializer_list<std::pair<const char*, const char*>>{
           {" ° ", "°"}, {" \n", "\n"}, {"\n ", "\n"}, {" N ", " 1 "}, {" 's", "'s"}}) {
    text = replace_all(text, from, to);
  }
  return text;
}

std::string* text_in(data::Record& record, const char* name) {
  const auto field = record.fields.find(name);
  return field == record.fields.end() ? nullptr : field->get_ptr<std::string*>();
}

void capitalize(std::string& text) {
  for (char& byte : text) {
    const auto letter = static_cast<unsigned char>(byte);
    byte = static_cast<char>(&byte == text.data() ? std::toupper(letter) : std::tolower(letter));
  }
}

}  // namespace

void prepare_record(data::Record& record, const std::string& recipe) {
  if (recipe == "hellaswag") {
    if (std::string* sentence_start = text_in(record, "ctx_b")) capitalize(*sentence_start);
  } else if (recipe == "mmlu") {
    if (std::string* subject = text_in(record, "subject")) std::ranges::replace(*subject, '_', ' ');
    if (std::string* question = text_in(record, "question"))
      *question = std::string(data::trim(*question));
  }
}

std::string clean_up_choice(const std::string& text, std::size_t index, const std::string& recipe) {
  return recipe == "mmlu" ? std::string(1, static_cast<char>('A' + (index % 26)))
                          : clean_up(text, recipe);
}

std::string clean_up(const std::string& text, const std::string& recipe) {
  if (recipe == "hellaswag") return without_markup(text);
  return recipe == "wikitext" ? detokenized(text) : text;
}

}  // namespace trainyard::tasks
