#include "tests/support/texts.h"

namespace trainyard::data {
namespace {

constexpr std::array kAwkwardTexts{"\tif x:\r\n        return  1 \n\n",
                                   "  leading and trailing  ",
                                   "漢字かな交じり文。हिन्दी",
                                   "👩‍👩‍👧 ﬁ ½ e\u0301",
                                   "\u2581mark \u2581\u2581 \u2581",
                                   "</s> <unk> <0x41>",
                                   "\x01\x7F\uFFFD",
                                   ""};

TEST(Tokenizer, DecodingGivesTheTextBack) {
  const Tokenizer tokenizer = small_tokenizer();
  for (const std::string text : kAwkwardTexts) {
    const std::vector<Token> tokens = tokenizer.encode(text);
    EXPECT_EQ(tokenizer.decode(tokens), text);
    EXPECT_THAT(tokens, testing::Not(testing::Contains(tokenizer.end_of_text())));
  }
}

TEST(Tokenizer, StreamedTextIsWholeCharactersAndEqualsTheDecodedSequence) {
  const Tokenizer tokenizer = small_tokenizer();
  std::vector<std::vector<Token>> sequences(1);
  for (std::uint64_t at = 0; at < 2000; ++at)
    sequences[0].push_back(static_cast<Token>(mix(at) % tokenizer.size()));
  for (const char* text : kAwkwardTexts) sequences.push_back(tokenizer.encode(text));
  for (const std::vector<Token>& tokens : sequences) {
    TextStream stream(tokenizer);
    std::string joined;
    for (const Token token : tokens) {
      const std::string part = stream.push(token);
      EXPECT_EQ(Utf8Stream().push(part, true).first_invalid, std::string::npos);
      joined += part;
    }
    EXPECT_EQ(joined + stream.finish(), tokenizer.decode(tokens));
  }
}

Tokenizer trained_on(const std::string& text, std::int64_t vocabulary) {
  TempFolder folder;
  Corpus corpus({.train_files = {folder.write("text", text)},
                 .validation_fraction = 0.02,
                 .options = {.unit = DocumentUnit::kLine}});
  return train_tokenizer(corpus, {.vocabulary = vocabulary, .sample_bytes = 10'000'000});
}

TEST(Tokenizer, TrainsOnOneLineOfAMegabyte) {
  const std::string line = babble(1'000'000);
  const Tokenizer tokenizer = trained_on(line, 500);
  EXPECT_EQ(tokenizer.size(), 500);
  EXPECT_LT(tokenizer.encode(line.substr(0, line.find(' ', 9000))).size(), 3000);
}

TEST(Tokenizer, AnUnsuitableVocabularyGetsTheSizeThatWouldDo) {
  EXPECT_THAT([] { trained_on(babble(300), 8192); }, Refuses("too small for 8192", "use at most"));
  EXPECT_THAT([] { trained_on(babble(3000), 260); }, Refuses("use at least 27"));
}

TEST(Tokenizer, AnotherKindOfFileIsRefused) {
  TempFolder folder;
  EXPECT_THAT([&] { Tokenizer::load(folder.write("t.model", "{\"version\": 1}")); },
              Refuses("t.model", "not a SentencePiece model"));
}

}  // namespace
}  // namespace trainyard::data
