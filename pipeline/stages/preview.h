#pragma once

#include "pipeline/config/config.h"

namespace trainyard {

struct PreviewedExample {
  struct Stretch {
    std::string text;
    bool is_trained = false;
  };

  std::string file;
  std::optional<std::int64_t> line;  // a document of plain text has none
  std::vector<std::int32_t> ids;
  std::vector<Stretch> stretches;
  std::int64_t cut_tokens = 0;  // that lie past the context, and are not shown
  std::string response;         // "chosen" or "rejected", in a preference pair
};

// The first examples or documents of data.train as the model gets them, before any is held out.
// It reads only as far as it needs, and writes nothing.
std::vector<PreviewedExample> preview(const Config& config, std::int64_t limit);

}  // namespace trainyard
