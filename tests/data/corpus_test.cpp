#include "data/corpus/corpus.h"

#include <zlib.h>
#include <zstd.h>

#include "data/corpus/file_search.h"
#include "data/storage/files.h"
#include "tests/support/texts.h"

namespace trainyard::data {
namespace {

using testing::ElementsAre;
using Texts = std::vector<std::string>;

PieceSink join_into(Texts& documents) {
  return [&documents, open = false](const Piece& piece) mutable {
    EXPECT_NE(piece.starts_document, open);
    EXPECT_LE(piece.text.size(), kPieceBytes);
    EXPECT_EQ(Utf8Stream().push(piece.text, true).text, piece.text);
    if (piece.starts_document) documents.emplace_back();
    documents.back() += piece.text;
    open = !piece.ends_document;
  };
}

class Documents : public testing::Test {
 protected:
  Texts read(const std::string& name, std::string_view content, const ReadOptions& options = {}) {
    Texts documents;
    read_documents(folder.write(name, content), options, join_into(documents));
    return documents;
  }
  auto reading(const std::string& name, const std::string& content) {
    return [=, this] { read(name, content); };
  }
  std::string gzipped(const std::string& text) {
    gzFile file = gzopen((folder.path() / "packed").c_str(), "wb");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return read_file(folder.path() / "packed");
  }
  static std::string zstd_packed(const std::string& text) {
    std::string packed(ZSTD_compressBound(text.size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 3));
    return packed;
  }

  TempFolder folder;
};

TEST_F(Documents, PlainTextByFileLineAndParagraph) {
  const std::string text = "one\r\n  two\n \t\r\n\nthree";
  EXPECT_THAT(read("a.txt", "\uFEFF" + text), ElementsAre(text));
  EXPECT_THAT(read("a.txt", text, {.unit = DocumentUnit::kLine}),
              ElementsAre("one", "  two", "three"));
  EXPECT_THAT(read("a.txt", text, {.unit = DocumentUnit::kParagraph}),
              ElementsAre("one\n  two", "three"));
  EXPECT_THAT(read("a.txt", "a\rb\r\rc", {.unit = DocumentUnit::kParagraph}),
              ElementsAre("a\nb", "c"));
  EXPECT_THAT(read("a.txt", " \n"), ElementsAre());
}

TEST_F(Documents, JsonLines) {
  const std::string records =
      "\uFEFF{\"body\": \"a\\nb \\ud83d\\ude00\"}\r\n\n{\"body\": \"\"}\n{\"id\": 1, \"body\": "
      "\"c\"}";
  EXPECT_THAT(read("a.json", " [\r\n{\"text\": \"],\\\"\", \"n\": [1, {}]},{\"text\":\n\"b\"} ]\n"),
              ElementsAre("],\"", "b"));
  EXPECT_THAT(read("a.JSONL", records, {.text_field = "body"}), ElementsAre("a\nb 😀", "c"));
  EXPECT_THAT(read("a.data", "{\"text\": \"x\"}", {.format = Format::kJsonLines}),
              ElementsAre("x"));
}

TEST_F(Documents, CharactersAndLineEndsAcrossBlocks) {
  for (const std::size_t shift : {0, 1, 2, 3, 4}) {
    const std::string line = std::string((1U << 18U) - shift, 'x') + "語";
    EXPECT_EQ(read("a.txt", line + "\r\nnext", {.unit = DocumentUnit::kLine}),
              (Texts{line, "next"}));
  }
  std::string unbroken;
  for (int count = 0; count < 20000; ++count) unbroken += "語";
  EXPECT_EQ(read("a.txt", unbroken), Texts{unbroken});
}

TEST_F(Documents, CompressionIsRecognizedByContent) {
  const std::string text = babble(1'000'000);
  EXPECT_EQ(read("a.dz", gzipped(text) + gzipped("more")), Texts{text + "more"});
  EXPECT_EQ(read("a.txt", zstd_packed(text) + zstd_packed("more")), Texts{text + "more"});
  EXPECT_THAT(read("a.jsonl.gz", gzipped("{\"text\": \"x\"}\n")), ElementsAre("x"));
  EXPECT_THAT(reading("a.gz", gzipped(text).substr(0, 9000)), Refuses("a.gz", "cut short"));
  EXPECT_THAT(reading("a.zst", zstd_packed(text).substr(0, 9000)), Refuses("a.zst", "cut short"));
}

TEST_F(Documents, ErrorsGiveFileLineCauseAndFix) {
  EXPECT_THAT(reading("a.txt", "ok\ncaf\xE9 x"), Refuses("a.txt:2:", "UTF-8", "invalid_utf8"));
  EXPECT_THAT(reading("a.txt", "cut \xE8\xAA"), Refuses("a.txt:1:", "UTF-8"));
  EXPECT_THAT(reading("a.txt", "\xFF\xFEh"), Refuses("a.txt:1:", "UTF-16"));
  EXPECT_THAT(reading("a.png", std::string("a\n\nb\0", 5)), Refuses("a.png:3:", "binary"));
  EXPECT_THAT(reading("a.jsonl", "{\"text\": \"a\"}\n{\"text\": "),
              Refuses("a.jsonl:2:", "not valid JSON"));
  EXPECT_THAT(reading("a.jsonl", "{\"body\": \"a\", \"id\": 1}"),
              Refuses("a.jsonl:1:", "text_field", "body, id"));
  EXPECT_THAT(reading("a.jsonl", "{\"text\": 3}"), Refuses("a.jsonl:1:", "must be a string"));
  EXPECT_THAT(reading("a.json", "[{\"text\": \"a\"},\n {\"text\": \"b"),
              Refuses("a.json:2:", "not closed"));
  EXPECT_THAT(reading("a.json", "[{\"text\": \"a\"},\n\n 3]"), Refuses("a.json:3:", "JSON number"));
  EXPECT_THAT(reading("a.json", "[{\"text\": \"a\"}]\n[]"), Refuses("a.json:2:", "more after"));
  EXPECT_THAT(reading("a.csv", "text\nhello"), Refuses("a.csv", "data.format"));
}

TEST_F(Documents, InvalidBytesCanBeReplaced) {
  EXPECT_THAT(read("a.txt", "caf\xE9 \xED\xA0\x80 \xF0\x9F", {.replace_invalid_utf8 = true}),
              ElementsAre("caf\uFFFD \uFFFD\uFFFD\uFFFD \uFFFD"));
}

std::pair<Texts, Texts> splits_of(Corpus corpus) {
  std::pair<Texts, Texts> splits;
  corpus.read(Split::kTrain, join_into(splits.first));
  corpus.read(Split::kValidation, join_into(splits.second));
  return splits;
}

TEST(HoldingOut, TakesWholeDocumentsAndKeepsCopiesTogether) {
  TempFolder folder;
  std::string lines;
  for (int index = 0; index < 4000; ++index) lines += babble(40, index % 2000) + "\n";
  const auto [train, validation] = splits_of(Corpus({.train_files = {folder.write("a", lines)},
                                                     .validation_fraction = 0.1,
                                                     .options = {.unit = DocumentUnit::kLine}}));
  EXPECT_EQ(train.size() + validation.size(), 4000);
  EXPECT_NEAR(validation.size(), 400, 80);
  for (const std::string& document : validation) EXPECT_EQ(std::ranges::count(train, document), 0);
}

TEST(HoldingOut, ALoneDocumentGivesItsTail) {
  TempFolder folder;
  for (const std::size_t bytes : {100, 16384, 18200, 300000}) {
    const std::string text = babble(bytes);
    const auto [train, validation] =
        splits_of(Corpus({.train_files = {folder.write("a", text)}, .validation_fraction = 0.1}));
    ASSERT_EQ(train.size(), 1);
    ASSERT_EQ(validation.size(), 1);
    EXPECT_EQ(train[0] + validation[0], text);
    EXPECT_NEAR(validation[0].size(), bytes / 10.0, 100);
  }
}

TEST(FileSearch, FoldersAndGlobsPassOverHiddenFilesAndOutputs) {
  TempFolder folder;
  const auto b = folder.write("b.txt", "x");
  const auto a = folder.write("a [1]/é.txt", "x");
  const auto deep = folder.write("a [1]/deep/c.md", "x");
  const auto config = folder.write("run.toml", "x");
  for (const char* name :
       {".git/x.txt", "cache/CACHEDIR.TAG", "cache/x.txt", "runs/old/metrics.txt"})
    folder.write(name, "x");
  folder.write("runs/old/manifest.json", R"({"format": "trainyard-run", "version": 1})");
  std::filesystem::create_directory_symlink(folder.path(), folder.path() / "a [1]/loop");

  EXPECT_THAT(find_files(folder.path(), {config}), ElementsAre(deep, a, b));
  EXPECT_THAT(find_files(folder.path() / "**/*.txt", {}), ElementsAre(a, b));
  EXPECT_THAT(find_files(folder.path() / "a [1]/*/?.md", {}), ElementsAre(deep));
  EXPECT_THAT(find_files(folder.path() / "missing/*", {}), ElementsAre());
}

}  // namespace
}  // namespace trainyard::data
