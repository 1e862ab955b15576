#include "data/loader.h"

#include <sys/file.h>

#include <numeric>
#include <set>

#include "data/chat/example_encoder.h"
#include "data/shards/tokenize_split.h"
#include "data/storage/stored_json.h"
#include "tests/support/texts.h"

namespace trainyard::data {
namespace {

constexpr Token kEnd = 1;

// One document, in shards of 7 tokens.
TokenStream stream_of(const TempFolder& folder, const std::vector<Token>& document,
                      std::int64_t vocabulary) {
  TokenStreamWriter writer(folder.path(), vocabulary, kEnd, /*shard_tokens=*/7);
  writer.append(document, 10);
  writer.end_document();
  writer.finish();
  return TokenStream(folder.path());
}

std::vector<Token> all_of(const TokenStream& stream) {
  std::vector<Token> tokens(stream.size());
  stream.read(0, tokens);
  return tokens;
}

TEST(Shards, KeepIdsAround65536) {
  EXPECT_THAT(all_of(stream_of({}, {65535, 0}, 65536)), testing::ElementsAre(65535, 0, kEnd));
  EXPECT_THAT(all_of(stream_of({}, {65535, 65536}, 65537)),
              testing::ElementsAre(65535, 65536, kEnd));
}

TEST(Shards, OpenManyTimesWithoutTakingALock) {
  const TempFolder folder;
  stream_of(folder, {5, 6}, 10);
  const File held = File::for_reading(folder.path() / "shard-00000.h5");
  ASSERT_EQ(flock(held.descriptor(), LOCK_EX | LOCK_NB), 0);
  std::vector<TokenStream> readers;
  readers.reserve(16);
  for (int rank = 0; rank < 16; ++rank) readers.emplace_back(folder.path());
  for (const TokenStream& reader : readers)
    EXPECT_THAT(all_of(reader), testing::ElementsAre(5, 6, kEnd));
}

TEST(Shards, DamageIsFound) {
  const TempFolder folder;
  EXPECT_THROW(all_of(stream_of(folder, {5, 60}, 10)), DamagedFile);
  const std::filesystem::path shard = folder.path() / "shard-00000.h5";
  std::filesystem::resize_file(shard, std::filesystem::file_size(shard) - 2);
  EXPECT_THROW(TokenStream{folder.path()}, DamagedFile);
}

TEST(Shards, HoldTheTokensOfWholeDocumentsWithAnyThreadCount) {
  const Tokenizer tokenizer = small_tokenizer();
  const std::string text = babble(700'000);
  std::vector<Token> expected = tokenizer.encode(text);
  expected.push_back(tokenizer.eos());
  for (const int threads : {1, 3}) {
    TempFolder folder;
    Corpus corpus({.validation_files = {{folder.write("text", text)}}});
    TokenStreamWriter writer(folder.path(), tokenizer.size(), tokenizer.eos(), 50'000);
    tokenize_split(corpus, Split::kValidation, tokenizer, threads, writer,
                   [](std::int64_t, std::int64_t) {});
    const TokenStream stream(folder.path());
    EXPECT_EQ(all_of(stream), expected);
    EXPECT_EQ(stream.facts().bytes, text.size());
    EXPECT_EQ(stream.largest_token(), std::ranges::max(expected));
  }
}

// Stops once `share` of the text is written, and returns how often it has reported progress.
int tokenize_part(const std::filesystem::path& file, const ReadOptions& options,
                  const TempFolder& folder, double share) {
  struct Stop {};
  const Tokenizer tokenizer =
      options.examples ? for_fine_tuning(small_tokenizer(), *options.examples) : small_tokenizer();
  Corpus corpus({.validation_files = {{file}}, .options = options});
  TokenStreamWriter writer(folder.path(), tokenizer.size(), tokenizer.eos(), 70'001);
  int reports = 0;
  try {
    tokenize_split(corpus, Split::kValidation, tokenizer, 2, writer,
                   [&](double done, double total) {
                     ++reports;
                     if (done > share * total) throw Stop();
                   });
  } catch (const Stop&) {
    EXPECT_THROW(TokenStream{folder.path()}, DamagedFile);
  }
  return reports;
}

TEST(Shards, ThatAreFinishedSurviveAnInterruptionUnlessTheyAreDamaged) {
  TempFolder input;
  std::string records;
  for (std::size_t index = 0; index < 60; ++index)
    records += R"({"text": ")" + babble(index * 800, index) + "\"}\n";
  const std::filesystem::path file = input.write("a.jsonl", records);
  const ExampleFormat tuning{FieldTemplate("Say: "), FieldTemplate("{text}")};
  for (const ReadOptions& options : {ReadOptions{}, ReadOptions{.examples = tuning}}) {
    const std::array<TempFolder, 3> folders;
    const auto& [unbroken, resumed, damaged] = folders;
    const int all_jobs = tokenize_part(file, options, unbroken, 1);
    for (const double share : {0.3, 0.7}) tokenize_part(file, options, resumed, share);
    EXPECT_LE(tokenize_part(file, options, resumed, 1), all_jobs / 2 + 1);
    tokenize_part(file, options, damaged, 0.7);
    std::filesystem::copy_file(damaged.path() / shard_name(1), damaged.path() / shard_name(0),
                               std::filesystem::copy_options::overwrite_existing);
    EXPECT_EQ(tokenize_part(file, options, damaged, 1), all_jobs);
    for (const std::filesystem::path& expected : TokenStream(unbroken.path()).files()) {
      for (const TempFolder* found : {&resumed, &damaged})
        EXPECT_TRUE(read_file(found->path() / expected.filename()) == read_file(expected))
            << expected;
    }
  }
}

TEST(Shards, FromAFileThatChangesMeanwhileAreNotKept) {
  TempFolder input;
  const TempFolder output;
  const Tokenizer tokenizer = small_tokenizer();
  Corpus corpus({.validation_files = {{input.write("a", babble(100'000))}}});
  corpus.fingerprint(Split::kValidation);  // which names the shards
  input.write("a", babble(200'000));
  TokenStreamWriter writer(output.path(), tokenizer.size(), kEnd, 5000);
  EXPECT_THROW(
      tokenize_split(corpus, Split::kValidation, tokenizer, 1, writer, [](double, double) {}),
      std::runtime_error);
  EXPECT_FALSE(std::filesystem::exists(output.path() / kIndexFile));
}

TEST(Windows, OfSourcesAreDrawnByWeight) {
  const TempFolder folder;
  TokenStreamWriter writer(folder.path(), 100, kEnd);
  for (const auto& [source, tokens] : {std::pair(0, 799), {2, 159}, {3, 39}}) {
    writer.append(std::vector<Token>(tokens, 10 + source), 1, source);
    writer.end_document();
  }
  writer.finish();
  const TokenStream stream(folder.path());
  Dataset rows(stream, 4);
  EXPECT_THAT([&] { rows.weigh({1, 1, 1, 1}); }, Refuses("entry 2 of data.train"));
  rows.weigh({1, 0, 4, 0});
  const Batch epoch = rows.samples(1, 0, rows.count());
  std::map<Token, int> drawn;
  for (const Row& row : epoch) ++drawn[row.targets[0]];
  EXPECT_EQ(drawn, (std::map<Token, int>{{10, 50}, {12, 200}}));
}

TEST(Windows, MakeEachTokenATargetOnceAfterTheTokenBeforeIt) {
  for (const int size : {2, 7, 8, 9, 16, 30}) {
    std::vector<Token> document(size - 1);
    std::iota(document.begin(), document.end(), kEnd + 1);
    const TokenStream stream = stream_of({}, document, 100);
    const Dataset windows(stream, 8);
    std::vector<Token> targets;
    for (std::int64_t index = 0; index < windows.count(); ++index) {
      const Row row = windows.read(index);
      for (std::size_t at = 0; at < row.targets.size(); ++at) {
        if (row.targets[at] == kNoTarget) continue;
        EXPECT_EQ(row.inputs[at], targets.empty() ? kEnd : targets.back());
        targets.push_back(row.targets[at]);
      }
    }
    EXPECT_EQ(targets, all_of(stream));
    EXPECT_EQ(footprint_of(windows.samples(1, 0, windows.count())).targets, size);
  }
}

TEST(Examples, KeepTheirMasksAcrossShardsAndComeLongestFirst) {
  const TempFolder folder;
  TokenStreamWriter writer(folder.path(), 100, kEnd, /*shard_tokens=*/4);
  const auto add = [&](const std::vector<Token>& tokens, const std::vector<std::uint8_t>& mask) {
    writer.add_example(tokens, mask, 1);
  };
  add({10, 11, 0}, {0, 1, 1});
  add({20, 21, 22, 23, 24, 25, 26}, {0, 0, 0, 0, 0, 1, 1});
  add({30, 31, 32, 33, 34, 35}, {0, 1, 0, 1, 1, 1});
  writer.finish();
  const TokenStream stream(folder.path());
  EXPECT_TRUE(stream.is_intact());

  const Dataset rows(stream, 4);
  EXPECT_EQ(rows.examples_left_out(), 1);
  EXPECT_EQ(rows.examples_cut_short(), 1);
  const Batch batch = rows.samples(1, 0, 2);
  EXPECT_EQ(batch.at(0).inputs, (std::vector<Token>{30, 31, 32, 33}));
  EXPECT_EQ(batch.at(0).targets, (std::vector<Token>{31, -1, 33, 34}));
  EXPECT_EQ(batch.at(1).inputs, (std::vector<Token>{10, 11}));
  EXPECT_EQ(batch.at(1).targets, (std::vector<Token>{11, 0}));
  EXPECT_EQ(rows.survey(2).largest, (Footprint{1, 4, 3, 1, 4}));
}

TEST(Windows, SplitAtEachDocumentsFirstTokenWhenMasked) {
  const TempFolder folder;
  TokenStreamWriter writer(folder.path(), 100, kEnd, /*shard_tokens=*/4);
  for (const int tokens : {2, 1, 9}) {
    writer.append(std::vector<Token>(tokens, 10 + tokens), 1);
    writer.end_document();
  }
  writer.finish();
  const TokenStream stream(folder.path());
  const Dataset masked(stream, 8, /*masks_documents=*/true);
  EXPECT_THAT(masked.read(0).inputs, testing::ElementsAre(kEnd, 12, 12, kEnd, 11, kEnd, 19, 19));
  EXPECT_THAT(masked.read(0).segments, testing::ElementsAre(1, 3, 2, 2));
  EXPECT_THAT(masked.read(1).segments, testing::ElementsAre(8));
  EXPECT_EQ(masked.survey(1).largest, (Footprint{1, 8, 8, 4, 8}));
  EXPECT_THAT(Dataset(stream, 8).read(0).segments, testing::ElementsAre(8));
  EXPECT_TRUE(Dataset(stream, 8).survey(1).sample.empty());
}

TEST(Packing, BalancesTokensAndKeepsEveryRowWithinTheCapacity) {
  std::vector<Footprint> rows;
  for (std::uint64_t index = 0; index < 64; ++index) {
    const auto tokens = static_cast<std::int64_t>(20 + (mix(index) % 300));
    rows.push_back({1, tokens, tokens, 1, tokens});
  }
  for (const Footprint& capacity : {Footprint{64, 3000, 3000, 64, 320},
                                    {3, 3000, 3000, 64, 320},
                                    {64, 320, 320, 64, 320},
                                    {64, 3000, 3000, 5, 320}}) {
    std::vector<std::size_t> seen;
    for (const Bin& bin : pack(rows, capacity)) {
      EXPECT_TRUE(capacity.holds(bin.footprint));
      seen.insert(seen.end(), bin.rows.begin(), bin.rows.end());
    }
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), rows.size());
    EXPECT_EQ(seen.size(), rows.size());
  }
  const auto tokens = [](const Bin& bin) { return bin.footprint.tokens; };
  const auto [least, most] = std::ranges::minmax(balance(rows, 4), {}, tokens);
  EXPECT_LT(tokens(most) - tokens(least), tokens(most) / 50);
  EXPECT_EQ(pack({}, {1, 1, 1, 1, 1}).size(), 1);
}

}  // namespace
}  // namespace trainyard::data
