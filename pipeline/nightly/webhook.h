#pragma once

#include "pipeline/config/nightly_settings.h"

namespace trainyard::nightly {

// Posts to TRAINYARD_WEBHOOK or nightly.webhook, if there is one, and tells whether it was taken.
// A failure is only a warning. The URL is a secret, so no message shows it.
bool call_webhook(const NightlySettings& settings, Json body);

}  // namespace trainyard::nightly
