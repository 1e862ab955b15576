#pragma once

#include "pipeline/distributed/group.h"
#include "pipeline/evaluate/tasks/requests.h"

namespace trainyard {

namespace models {
class LanguageModel;
}

// About how many tokens scoring takes at once.
std::int64_t tokens_to_score_at_once(const models::LanguageModel& model);

// Answers the requests in packed batches; the ranks share the work. What does not fit into
// `context` loses its start. More targets than that go in windows, of which the last reaches back.
std::vector<tasks::Likelihood> score_requests(const models::LanguageModel& model,
                                              const std::vector<tasks::Request>& requests,
                                              std::int64_t context, distributed::Group& group,
                                              const std::string& label);

}  // namespace trainyard
