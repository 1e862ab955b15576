#include "data/corpus/parquet_module.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "data/text/json_text.h"

namespace trainyard::data {
namespace {

using Json = nlohmann::ordered_json;

using IsWanted = std::function<bool(const std::string&)>;
using RowSink = std::function<void(Json&&)>;

void require(const arrow::Status& status, const ColumnarFile& file) {
  if (status.ok()) return;
  throw std::invalid_argument(file.name + ": is no whole " + (file.is_arrow ? "Arrow" : "Parquet") +
                              " file (" + status.message() +
                              "); copy it again, or unpack it if it is compressed");
}

template <class T>
T value_of(arrow::Result<T> result, const ColumnarFile& file) {
  require(result.status(), file);
  return *std::move(result);
}

Json value_at(const arrow::Array& array, std::int64_t row);

// The structs of a list all have the same keys, such as the arguments of every tool in the file.
Json without_padding(Json value, const arrow::DataType& type) {
  if (type.id() != arrow::Type::STRUCT || value.is_null()) return value;
  Json kept = Json::object();
  for (const auto& field : type.fields()) {
    Json& member = value[field->name()];
    if (!member.is_null()) kept[field->name()] = without_padding(std::move(member), *field->type());
  }
  return kept;
}

template <class Lists>
Json list_at(const arrow::Array& array, std::int64_t row) {
  const auto items = static_cast<const Lists&>(array).value_slice(row);
  Json list = Json::array();
  for (std::int64_t at = 0; at < items->length(); ++at)
    list.push_back(without_padding(value_at(*items, at), *items->type()));
  return list;
}

Json map_at(const arrow::MapArray& maps, std::int64_t row) {
  Json fields = Json::object();
  for (std::int64_t at = maps.value_offset(row); at < maps.value_offset(row + 1); ++at) {
    const Json key = value_at(*maps.keys(), at);
    fields[key.is_string() ? key.get<std::string>() : key.dump()] = value_at(*maps.items(), at);
  }
  return fields;
}

// A cell of the JSON type that does not parse stays text, for the record's reader to refuse.
Json extension_at(const arrow::ExtensionArray& array, std::int64_t row) {
  Json stored = value_at(*array.storage(), row);
  if (array.extension_type()->extension_name() != "arrow.json" || !stored.is_string())
    return stored;
  try {
    return parse_ordered_json(stored.get_ref<const std::string&>());
  } catch (const std::invalid_argument&) {
    return stored;
  }
}

Json value_at(const arrow::Array& array, std::int64_t row) {
  using Type = arrow::Type;
  if (array.IsNull(row)) return nullptr;
  switch (array.type_id()) {
    case Type::STRING:
    case Type::BINARY:
      return static_cast<const arrow::BinaryArray&>(array).GetView(row);
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY:
      return static_cast<const arrow::LargeBinaryArray&>(array).GetView(row);
    case Type::STRING_VIEW:
      return static_cast<const arrow::BinaryViewArray&>(array).GetView(row);
    case Type::EXTENSION:
      return extension_at(static_cast<const arrow::ExtensionArray&>(array), row);
    case Type::MAP:
      return map_at(static_cast<const arrow::MapArray&>(array), row);
    case Type::LIST_VIEW:
      return list_at<arrow::ListViewArray>(array, row);
    case Type::LARGE_LIST_VIEW:
      return list_at<arrow::LargeListViewArray>(array, row);
    case Type::LIST:
      return list_at<arrow::ListArray>(array, row);
    case Type::LARGE_LIST:
      return list_at<arrow::LargeListArray>(array, row);
    case Type::FIXED_SIZE_LIST:
      return list_at<arrow::FixedSizeListArray>(array, row);
    case Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return value_at(*coded.dictionary(), coded.GetValueIndex(row));
    }
    case Type::STRUCT: {
      const auto& parts = static_cast<const arrow::StructArray&>(array);
      Json fields = Json::object();
      for (int part = 0; part < parts.num_fields(); ++part)
        fields[parts.type()->field(part)->name()] = value_at(*parts.field(part), row);
      return fields;
    }
    default: {  // a number, a truth value or a date
      const std::string text = array.GetScalar(row).ValueOrDie()->ToString();
      const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
      return value.is_discarded() ? Json(text) : value;
    }
  }
}

// `empty_row` has a null for each column of the file.
void pass_on(const arrow::RecordBatch& batch, const Json& empty_row, const IsWanted& is_wanted,
             const RowSink& sink) {
  std::vector<int> columns(batch.num_columns());
  std::iota(columns.begin(), columns.end(), 0);
  std::erase_if(columns, [&](int column) { return !is_wanted(batch.column_name(column)); });
  for (std::int64_t row = 0; row < batch.num_rows(); ++row) {
    Json fields = empty_row;
    for (const int column : columns)
      fields[batch.column_name(column)] = value_at(*batch.column(column), row);
    sink(std::move(fields));
  }
}

// Page by page, as a row group may be of any size.
std::unique_ptr<parquet::arrow::FileReader> open_streaming(const ColumnarFile& file) {
  constexpr std::int64_t kRowsAtOnce = 64;
  parquet::ReaderProperties pages;
  pages.enable_buffered_stream();
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties rows;
  rows.set_batch_size(kRowsAtOnce);
  rows.set_pre_buffer(false);
  rows.set_arrow_extensions_enabled(true);
  parquet::arrow::FileReaderBuilder builder;
  require(builder.OpenFile(file.location, /*memory_map=*/false, pages), file);
  return value_of(builder.properties(rows)->Build(), file);
}

void read_parquet(const ColumnarFile& file, const IsWanted& is_wanted, const RowSink& sink) {
  const auto reader = open_streaming(file);
  const parquet::SchemaDescriptor& schema = *reader->parquet_reader()->metadata()->schema();
  Json empty_row = Json::object();
  std::vector<int> leaves;
  for (int leaf = 0; leaf < schema.num_columns(); ++leaf) {
    const std::string& name = schema.GetColumnRoot(leaf)->name();
    empty_row[name] = nullptr;
    if (is_wanted(name)) leaves.push_back(leaf);
  }
  std::vector<int> groups(reader->num_row_groups());
  std::iota(groups.begin(), groups.end(), 0);
  const auto batches = value_of(reader->GetRecordBatchReader(groups, leaves), file);
  while (const auto batch = value_of(batches->Next(), file)) {
    require(batch->Validate(), file);
    pass_on(*batch, empty_row, is_wanted, sink);
  }
}

// datasets writes the stream format. The file format is the same after a mark of 8 bytes.
void read_arrow(const ColumnarFile& file, const IsWanted& is_wanted, const RowSink& sink) {
  const auto input = value_of(arrow::io::ReadableFile::Open(file.location), file);
  if (!value_of(input->Read(8), file)->ToString().starts_with("ARROW1"))
    require(input->Seek(0), file);
  const auto batches = value_of(arrow::ipc::RecordBatchStreamReader::Open(input), file);
  Json empty_row = Json::object();
  for (const std::string& name : batches->schema()->field_names()) empty_row[name] = nullptr;
  while (const auto batch = value_of(batches->Next(), file)) {
    require(batch->ValidateFull(), file);  // its offsets come straight from the file
    pass_on(*batch, empty_row, is_wanted, sink);
  }
}

}  // namespace

void trainyard_read_parquet(const ColumnarFile& file, const IsWanted& is_wanted,
                            const RowSink& sink) {
  (file.is_arrow ? read_arrow : read_parquet)(file, is_wanted, sink);
}

}  // namespace trainyard::data
