#include "app/sample_chats.h"

#include <array>
#include <nlohmann/json.hpp>

namespace trainyard::app {
namespace {

using Exchange = std::pair<const char*, const char*>;

constexpr std::array kExchanges{
    Exchange{"What is a siding?", "a short track beside the main line, where wagons wait"},
    Exchange{"What is a turntable for?",
             "it turns a locomotive round, or points it at another track"},
    Exchange{"What does a shunter do?", "a shunter moves wagons around the yard to make up trains"},
    Exchange{"What is ballast?", "the crushed stone that holds the track in place and drains it"},
    Exchange{"What is a sleeper?",
             "a beam under the rails that keeps them the right distance apart"},
    Exchange{"What does gauge mean?", "the distance between the two rails"},
    Exchange{"What is a buffer stop?",
             "a barrier that keeps a train from running off the end of a track"},
    Exchange{"What is a bogie?", "a swivelling frame with wheels under each end of a carriage"},
    Exchange{"What is a pantograph?",
             "the arm on the roof that takes power from the overhead wire"},
    Exchange{"What is a coupling?", "the link that joins one vehicle to the next"},
    Exchange{"What are points?", "movable rails that guide a train from one track to another"},
    Exchange{"What is a tender?",
             "the wagon behind a steam engine that carries its coal and water"},
    Exchange{"What is a level crossing?",
             "a place where a road and a railway cross at the same height"},
    Exchange{"What is a viaduct?",
             "a long bridge of many spans that carries the line over a valley"},
    Exchange{"What is a cutting?", "a channel dug through a hill, so that the line stays level"},
    Exchange{"What is a terminus?", "the station where a line ends"},
    Exchange{"What does a guard do?", "the guard looks after the train and says when it may leave"},
    Exchange{"What is a junction?", "a place where two or more lines meet"},
    Exchange{"What is rolling stock?", "all the vehicles that run on a railway"},
    Exchange{"Why do trains carry sand?", "sand on the rails helps the wheels to grip"}};

}  // namespace

// All answers have one style, so that a few steps make a difference that can be seen.
std::string sample_chats() {
  using Json = nlohmann::ordered_json;
  std::string lines;
  for (const auto& [question, answer] : kExchanges) {
    const Json messages{
        {{"role", "user"}, {"content", question}},
        {{"role", "assistant"}, {"content", std::string("In short: ") + answer + ". All aboard!"}}};
    lines += Json{{"messages", messages}}.dump() + "\n";
  }
  return lines;
}

}  // namespace trainyard::app
