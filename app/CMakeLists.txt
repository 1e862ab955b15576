include(BuildFacts.cmake)

add_executable(trainyard
  command_line.cpp
  commands.cpp
  commands/bench.cpp
  commands/chat.cpp
  commands/clean.cpp
  commands/completion.cpp
  commands/deploy.cpp
  commands/doctor.cpp
  commands/evaluate.cpp
  commands/export.cpp
  commands/generate.cpp
  commands/init.cpp
  commands/list.cpp
  commands/nightly.cpp
  commands/prepare.cpp
  commands/preview.cpp
  commands/report.cpp
  commands/run.cpp
  commands/settings.cpp
  commands/stress.cpp
  commands/sweep.cpp
  commands/tokenize.cpp
  commands/train.cpp
  experiment_command.cpp
  job.cpp
  main.cpp
  outcomes.cpp
  overrides.cpp
  sample_chats.cpp
  sampling_flags.cpp
  shared_flags.cpp
  worker.cpp)
target_link_libraries(trainyard PRIVATE trainyard_deploy trainyard_build_facts CLI11::CLI11)
trainyard_use_header(trainyard light)
