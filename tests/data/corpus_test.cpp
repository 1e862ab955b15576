#include "data/corpus/corpus.h"

#include <zlib.h>
#include <zstd.h>

#include "data/corpus/file_search.h"
#include "data/corpus/repeats.h"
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
  Texts read(const std::string& name, std::string_view content, ReadOptions options = {}) {
    Texts documents;
    options.decoding.has_settings = true;
    omissions = {};
    read_documents(folder.write(name, content), options, join_into(documents), omissions);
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
  Omissions omissions;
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
  EXPECT_THAT(read("a.JSONL", records, {.text_field = {{"body"}, ""}}),
              ElementsAre("a\nb 😀", "c"));
  EXPECT_THAT(read("a.data", "{\"text\": \"x\"}", {.format = Format::kJson}), ElementsAre("x"));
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
}

TEST_F(Documents, OtherEncodings) {
  using namespace std::string_literals;
  EXPECT_THAT(read("a.txt", "chao", {.decoding = {"windows-1258"}}), ElementsAre("chao"));
  EXPECT_THAT(read("a.txt", "\0\xD8h\0"s, {.decoding = {"UTF-16LE", true}}),
              ElementsAre("\uFFFDh"));
  EXPECT_THAT(read("a.txt", "\xFF\xFEh\0\xE9\0\x3D\xD8\0\xDE"s), ElementsAre("hé😀"));
  EXPECT_THAT(read("a.txt", "\xFE\xFF\0h\0\xE9"s), ElementsAre("hé"));
  EXPECT_THAT(read("a.txt", "caf\xE9 \x80", {.decoding = {"windows-1252"}}), ElementsAre("café €"));
  EXPECT_THAT(read("a.txt", "\uFEFFcafé", {.decoding = {"windows-1252"}}), ElementsAre("café"));
}

TEST_F(Documents, JsonAsOtherProgramsWriteIt) {
  EXPECT_THAT(read("a.jsonl",
                   "{\"Text\": \"a\", \"x\": NaN}\n\uFEFF{\"text\": \"b\", \"n\": "
                   "123456789012345678901234567890}\n{\"text\": null}"),
              ElementsAre("a", "b"));
  EXPECT_EQ(omissions.empty_records, 1);
  EXPECT_THAT(read("a.json", "{\n \"text\": \"a}\"\n}\n{\n \"text\": \"b\"\n}"),
              ElementsAre("a}", "b"));
  EXPECT_THAT(reading("a.txt", "{\"text\": \"a\"}\n"), Refuses("a.txt:1:", "holds JSON records"));
  EXPECT_THAT(reading("a.jsonl", "{\"text\": \"a\", \"x\": " + std::string(100'000, '[')),
              Refuses("a.jsonl:1:", "100"));
}

TEST_F(Documents, TablesAsSpreadsheetsAndPeopleWriteThem) {
  for (const char* table :
       {"id,text\n1,\"a, \"\"b\"\"\nc\"\n2,d\n",
        "\uFEFFid;Text\r\n1;\"a, \"\"b\"\"\r\nc\"\r\n\r\n;\r\n2;d",
        "Notes, 2026\n\nid,text\n1,\"a, \"\"b\"\"\nc\"\nid,text\n2,d",
        "sep=;\nid;text;\n1;\"a, \"\"b\"\"\nc\";\n2;d;\n",
        "id, text\n1, \"a, \"\"b\"\"\nc\"\n2, d\n", "TEXT\tid\n\"a, \"\"b\"\"\nc\"\t1\nd\t2\n",
        "text\n\"a, \"\"b\"\"\nc\"\nd\n"}) {
    EXPECT_THAT(read("a.csv", table), ElementsAre("a, \"b\"\nc", "d")) << table;
  }
  EXPECT_THAT(read("a.csv", "id,text,\"size, cm\"\n1,  a,2"), ElementsAre("  a"));
  read("a.tsv", "id\ttext\n1\t\"a\n2\tb\"\n");
  EXPECT_THAT(omissions.notes, ElementsAre(testing::HasSubstr("data.quoted_cells")));
  EXPECT_THAT(read("a.tsv", "id\ttext\n1\t\"No,\" he said\n"), ElementsAre("\"No,\" he said"));
  EXPECT_THAT(read("a.tsv", "id\ttext\n1\t\"a\n2\tb\"\n", {.quoted_cells = false}),
              ElementsAre("\"a", "b\""));
}

TEST_F(Documents, AnAmbiguousTableIsRefused) {
  EXPECT_THAT(reading("a.csv", ",body,kind\n0,a,text\n1,b,code"),
              Refuses("a.csv:1:", "body, kind"));
  EXPECT_THAT(reading("a.csv", "body\na\nText\nb"), Refuses("a.csv:1:", "body"));
  EXPECT_THAT(reading("a.csv", "id,body\n1,text\n"), Refuses("a.csv:1:", "id, body"));
  EXPECT_THAT(reading("a.csv", "id,text\n1,a\n2,b, c\n"),
              Refuses("a.csv:3:", "3 cells", "bad_records"));
  EXPECT_THAT(reading("a.csv", "id,text\n1,\"a\n2,b\n"), Refuses("a.csv:2:", "never closed"));
  EXPECT_THAT(reading("a.csv", "id,text\n1,\"a\" b\n"), Refuses("a.csv:2:", "closing quote"));
  EXPECT_THAT(reading("a.csv", "text,text\na,b\n"), Refuses("a.csv:1:", "two columns"));
}

TEST_F(Documents, BadRecordsCanBeSkippedAndAreCounted) {
  const ReadOptions skipping{.skips_bad_records = true};
  EXPECT_THAT(
      read("a.jsonl", "{\"text\": \"a\"}\n{\"text\n{\"id\": 1}\n{\"text\": \"b\"}", skipping),
      ElementsAre("a", "b"));
  EXPECT_EQ(omissions.bad_records, 2);
  EXPECT_THAT(read("a.csv", "id,text\n1\n2,b", skipping), ElementsAre("b"));
  EXPECT_THAT(omissions.notes, ElementsAre(testing::HasSubstr("a.csv:2:")));
}

TEST_F(Documents, InvalidBytesCanBeReplaced) {
  EXPECT_THAT(
      read("a.txt", "caf\xE9 \xED\xA0\x80 \xF0\x9F", {.decoding = {.replaces_invalid = true}}),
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
  const auto [train, validation] = splits_of(Corpus({.train_files = {{folder.write("a", lines)}},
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
        splits_of(Corpus({.train_files = {{folder.write("a", text)}}, .validation_fraction = 0.1}));
    ASSERT_EQ(train.size(), 1);
    ASSERT_EQ(validation.size(), 1);
    EXPECT_EQ(train[0] + validation[0], text);
    EXPECT_NEAR(validation[0].size(), bytes / 10.0, 100);
  }
}

TEST(Duplicates, AreDroppedFromTrainingOrCountedInValidation) {
  TempFolder folder;
  const std::string long_one = babble(3 * kPieceBytes);
  CorpusSpec spec{.train_files = {{folder.write(
                      "a", "a\nb\na\n" + long_one + "\n" + long_one + "!\nv\n" + long_one)}},
                  .validation_files = {{folder.write("v", "v\nw\nw\nv")}},
                  .options = {.unit = DocumentUnit::kLine}};
  EXPECT_EQ(Corpus(spec).census().validation_in_train, 2);
  spec.drops_duplicates = true;
  EXPECT_EQ(splits_of(Corpus(spec)),
            std::pair(Texts{"a", "b", long_one, long_one + "!"}, Texts{"v", "w", "w", "v"}));
  const Census census = Corpus(spec).census();
  EXPECT_EQ(census.dropped_duplicates, 3);
  EXPECT_EQ(census.validation_in_train, 0);
}

TEST(Duplicates, AreFoundAmongMoreDocumentsThanStayInMemory) {
  RepeatFinder finder;
  for (int label = 0; label < 400'000; ++label)
    finder.add({std::to_string(label % 399'000)}, label);
  int pairs = 0;
  finder.visit([&](std::int64_t first, std::int64_t later) {
    EXPECT_EQ(later - first, 399'000);
    ++pairs;
  });
  EXPECT_EQ(pairs, 1000);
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
