add_library(trainyard_data
  cache.cpp
  corpus/corpus.cpp
  corpus/decompress.cpp
  corpus/documents.cpp
  corpus/file_search.cpp
  corpus/pieces.cpp
  corpus/text_file.cpp
  corpus/utf8.cpp
  loader.cpp
  sample_order.cpp
  shards/shard_file.cpp
  shards/token_stream.cpp
  shards/tokenize_split.cpp
  storage/content_hash.cpp
  storage/file_lock.cpp
  storage/files.cpp
  storage/stored_json.cpp
  tokenizer/tokenizer.cpp
  tokenizer/training.cpp)
target_link_libraries(trainyard_data
  PUBLIC spdlog::spdlog nlohmann_json::nlohmann_json
  PRIVATE hdf5::hdf5 PkgConfig::SentencePiece PkgConfig::xxHash PkgConfig::Zstd ZLIB::ZLIB
          Threads::Threads)
trainyard_use_light_header(trainyard_data)
