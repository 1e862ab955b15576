#pragma once

#include "data/chat/chat_template.h"

namespace trainyard::data {

// Templates differ in the messages that they take. A chat goes to one as it is, as in transformers,
// unless that template would fail on it or lose a part of it.
class Dialect {
 public:
  // Tries the template on a few calls.
  explicit Dialect(const ChatTemplate& chat);

  // Adds to the example's warnings. A role that the template does not know throws
  // std::invalid_argument.
  void adapt(Example& example) const;

 private:
  void adapt_role(RecordJson& role) const;
  void adapt_arguments(RecordJson& arguments, Example& example) const;

  const ChatTemplate& chat_;
  bool takes_null_content_ = true;
  bool takes_object_arguments_ = true;
  bool takes_text_arguments_ = true;
  bool quotes_text_arguments_ = false;
};

}  // namespace trainyard::data
