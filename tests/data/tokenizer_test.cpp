#include <sentencepiece_trainer.h>

#include <random>

#include "data/tokenizer/word_cache.h"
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
    EXPECT_THAT(tokens, testing::Not(testing::Contains(tokenizer.eos())));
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

std::string random_text(std::mt19937_64& random, std::size_t parts) {
  constexpr std::array kParts{" ",  " ",  " ", "  ",      "\n",     "\r\n",       "\t", "ka",
                              "to", "mi", "é", "e\u0301", "漢",     "字",         "。", "1",
                              "23", ".",  "<", "<sep>",   "\u2581", "👩‍👧"};
  std::string text;
  for (; parts > 0; --parts) {
    const bool is_rare = random() % 50 == 0;
    text += is_rare ? utf8_of(1 + (random() % 0xD7FF)) : kParts.at(random() % kParts.size());
  }
  return text;
}

TEST(Tokenizer, AnyTextComesBackAndHasTheSameIdsInTheExportedFile) {
  TempFolder folder;
  const Tokenizer tokenizer = small_tokenizer();
  tokenizer.save(folder.path());
  const Tokenizer exported = Tokenizer::load(folder.path() / kTokenizerJsonFile);
  std::mt19937_64 random(1);
  WordCache words;
  for (int round = 0; round < 1000; ++round) {
    const std::string text = random_text(random, random() % 60);
    const std::vector<Token> tokens = tokenizer.encode(text);
    ASSERT_EQ(tokenizer.decode(tokens), text);
    std::vector<Token> cached;
    exported.encode(text, cached, TextKind::kWhole, &words);
    ASSERT_EQ(cached, tokens) << text;
  }
}

TEST(Tokenizer, WordByWordGivesTheLibrarysIdsForAnyKindOfModel) {
  std::mt19937_64 random(2);
  TempFolder folder;
  const std::string flags =
      "--minloglevel=2 --model_type=bpe --vocab_size=500 --hard_vocab_limit=false "
      "--character_coverage=0.98 --byte_fallback "
      "--normalization_rule_name=identity --remove_extra_whitespaces=false --model_prefix=" +
      (folder.path() / "t").string() +
      " --input=" + folder.write("text", random_text(random, 10'000)).string();
  for (const std::string variant :
       {"", " --add_dummy_prefix=false", " --allow_whitespace_only_pieces",
        " --split_by_whitespace=false", " --user_defined_symbols=<sep>,ka\u2581to",
        " --remove_extra_whitespaces=true", " --model_type=unigram", " --byte_fallback=false",
        " --add_dummy_prefix=false --split_by_whitespace=false --split_by_unicode_script=false"}) {
    ASSERT_TRUE(sentencepiece::SentencePieceTrainer::Train(flags + variant).ok()) << variant;
    const Tokenizer tokenizer = Tokenizer::load(folder.path() / "t.model");
    WordCache words;
    for (int round = 0; round < 1000; ++round) {
      const std::string text = random_text(random, random() % 60);
      std::vector<Token> cached;
      tokenizer.encode(text, cached, TextKind::kWhole, &words);
      ASSERT_EQ(cached, tokenizer.encode(text)) << variant << ": " << text;
    }
  }
}

TEST(WordCache, StartsOverWhenItIsFull) {
  WordCache words;
  int encodings = 0;
  std::vector<Token> expected;
  std::vector<Token> tokens;
  for (Token word = 0; word < 300'000; ++word) {
    for (const Token one : {word, 7}) {
      expected.push_back(one);
      words.append(std::to_string(one), tokens,
                   [&](std::string_view /*word*/, std::vector<Token>& into) {
                     into.push_back(one);
                     ++encodings;
                   });
    }
  }
  EXPECT_TRUE(tokens == expected);
  EXPECT_EQ(encodings, 300'001);
}

Tokenizer trained_on(const std::string& text, std::int64_t vocabulary) {
  TempFolder folder;
  Corpus corpus({.train_files = {{folder.write("text", text)}},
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

TEST(Tokenizer, AModelThatMakesSentencePieceThrowIsRefused) {
  using std::string_literals::operator""s;
  const std::string with_a_nul_piece = "\n\t\n\5<unk>\30\2\n\3\n\1\0"s;
  TempFolder folder;
  EXPECT_THAT([&] { Tokenizer::load(folder.write("t.model", with_a_nul_piece)); },
              Refuses("not a SentencePiece model"));
}

}  // namespace
}  // namespace trainyard::data
