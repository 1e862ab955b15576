#pragma once

#include <string>

namespace trainyard::app {

// A few chats as JSON Lines, with which the config of `init --finetune` runs as it is.
std::string sample_chats();

}  // namespace trainyard::app
