#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace trainyard::data {

// parse_json for many texts in a row, several times as fast. It also takes the NaN and Infinity
// that Python writes, as null.
class RecordParser {
 public:
  RecordParser();
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;
  ~RecordParser();

  // It may add to the text's capacity.
  nlohmann::ordered_json parse(std::string& text);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace trainyard::data
