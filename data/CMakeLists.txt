add_library(trainyard_data
  batch.cpp
  cache.cpp
  chat/chat_template.cpp
  chat/dialect.cpp
  chat/example_encoder.cpp
  chat/jinja/expressions.cpp
  chat/jinja/filters.cpp
  chat/jinja/functions.cpp
  chat/jinja/lexer.cpp
  chat/jinja/methods.cpp
  chat/jinja/operators.cpp
  chat/jinja/printing.cpp
  chat/jinja/scopes.cpp
  chat/jinja/template.cpp
  chat/jinja/text.cpp
  chat/jinja/values.cpp
  chat/omissions.cpp
  chat/responses.cpp
  chat/token_offsets.cpp
  corpus/archives.cpp
  corpus/chat_records.cpp
  corpus/corpus.cpp
  corpus/csv_header.cpp
  corpus/csv_records.cpp
  corpus/csv_rows.cpp
  corpus/decompress.cpp
  corpus/documents.cpp
  corpus/examples.cpp
  corpus/field_template.cpp
  corpus/file_search.cpp
  corpus/file_set.cpp
  corpus/holding_out.cpp
  corpus/json_records.cpp
  corpus/layout_fields.cpp
  corpus/layouts.cpp
  corpus/odd_files.cpp
  corpus/parquet_records.cpp
  corpus/pieces.cpp
  corpus/preferences.cpp
  corpus/record.cpp
  corpus/records.cpp
  corpus/repeats.cpp
  corpus/text_file.cpp
  hub/client.cpp
  hub/dataset.cpp
  hub/repository.cpp
  loader.cpp
  remote/aws_profile.cpp
  remote/bucket.cpp
  remote/digest.cpp
  remote/downloads.cpp
  remote/environment.cpp
  remote/http.cpp
  remote/sources.cpp
  remote/transfer.cpp
  remote/url.cpp
  sample_order.cpp
  shards/example_tally.cpp
  shards/shard_file.cpp
  shards/stream_writer.cpp
  shards/token_stream.cpp
  shards/tokenize_split.cpp
  storage/checksums.cpp
  storage/content_hash.cpp
  storage/file_lock.cpp
  storage/files.cpp
  storage/memo.cpp
  storage/stored_json.cpp
  text/json_text.cpp
  text/log_once.cpp
  text/nfc.cpp
  text/record_parser.cpp
  text/regex.cpp
  text/transcoder.cpp
  text/utf8.cpp
  text/white_space.cpp
  tokenizer/json/added_tokens.cpp
  tokenizer/json/bpe.cpp
  tokenizer/json/byte_level.cpp
  tokenizer/json/json_codec.cpp
  tokenizer/json/parsed_file.cpp
  tokenizer/json/text_steps.cpp
  tokenizer/sentencepiece_codec.cpp
  tokenizer/sentencepiece_export.cpp
  tokenizer/sentencepiece_fields.cpp
  tokenizer/tokenizer.cpp
  tokenizer/tokenizer_files.cpp
  tokenizer/tokenizer_options.cpp
  tokenizer/training.cpp
  tokenizer/word_cache.cpp
  tokenizer/word_cutter.cpp)
target_link_libraries(trainyard_data
  PUBLIC spdlog::spdlog nlohmann_json::nlohmann_json
  PRIVATE hdf5::hdf5 PkgConfig::SentencePiece PkgConfig::xxHash PkgConfig::Zstd ZLIB::ZLIB
          PkgConfig::Archive pugixml::pugixml
          CURL::libcurl OpenSSL::Crypto PkgConfig::Pcre2 PkgConfig::Utf8proc simdjson::simdjson
          protozero::protozero Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(trainyard_data PRIVATE $<$<CONFIG:Release>:-O2>)  # -O3 only compiles longer
target_precompile_headers(trainyard_data PRIVATE ${trainyard_light_headers})

if(TARGET Arrow::Parquet)
  add_library(trainyard_parquet MODULE corpus/parquet_module.cpp text/json_text.cpp)
  target_link_libraries(trainyard_parquet PRIVATE Arrow::Parquet nlohmann_json::nlohmann_json
    fmt::fmt)
  target_compile_options(trainyard_parquet PRIVATE $<$<CONFIG:Release>:-O1>)
  set_target_properties(trainyard_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(trainyard_data trainyard_parquet)
endif()
