add_executable(trainyard
  command.cpp
  command_line.cpp
  commands/bench.cpp
  commands/evaluate.cpp
  commands/generate.cpp
  commands/init.cpp
  commands/prepare.cpp
  commands/run.cpp
  commands/settings.cpp
  commands/tokenize.cpp
  commands/train.cpp
  job.cpp
  main.cpp
  outcomes.cpp
  overrides.cpp)
target_link_libraries(trainyard PRIVATE trainyard_pipeline CLI11::CLI11)
trainyard_use_light_header(trainyard)
