configure_file(version.h.in ${PROJECT_BINARY_DIR}/generated/pipeline/version.h)
include(report/page/Page.cmake)

# What does not include LibTorch, and so compiles in seconds.
add_library(trainyard_pipeline_core OBJECT
  checkup/diagnosis.cpp
  checkup/facts.cpp
  checkup/stress.cpp
  config/config.cpp
  config/cron.cpp
  config/nightly_settings.cpp
  config/setting.cpp
  config/sources.cpp
  config/spelling.cpp
  config/task_settings.cpp
  config/toml_text.cpp
  config/value_types.cpp
  deploy/gitlab.cpp
  deploy/kubernetes.cpp
  deploy/project.cpp
  deploy/quoting.cpp
  deploy/reach.cpp
  deploy/slurm.cpp
  deploy/systemd.cpp
  distributed/key_prefix.cpp
  distributed/launcher.cpp
  distributed/membership.cpp
  distributed/network.cpp
  distributed/verdict.cpp
  distributed/watchdog.cpp
  evaluate/sampling.cpp
  evaluate/tasks/cleanup.cpp
  evaluate/tasks/multiple_choice.cpp
  evaluate/tasks/requests.cpp
  evaluate/tasks/results.cpp
  evaluate/tasks/task.cpp
  hardware/host.cpp
  hardware/memory_budget.cpp
  nightly/baseline.cpp
  nightly/entry.cpp
  nightly/formats.cpp
  nightly/gates.cpp
  nightly/history.cpp
  nightly/items.cpp
  nightly/night.cpp
  nightly/nightly_folder.cpp
  nightly/paired_test.cpp
  nightly/record.cpp
  nightly/webhook.cpp
  report/curves.cpp
  report/formats.cpp
  report/gather.cpp
  report/html.cpp
  report/junit.cpp
  report/page.cpp
  report/ranking.cpp
  report/run_result.cpp
  report/table.cpp
  run/child_process.cpp
  run/console.cpp
  run/metrics_log.cpp
  run/open_metrics.cpp
  run/run_folder.cpp
  run/stop_request.cpp
  run/subcommand.cpp
  run/summary.cpp
  run/sweep_folder.cpp
  run/tensorboard.cpp
  stages/experiment.cpp
  stages/hub_download.cpp
  stages/identity.cpp
  stages/model_lookup.cpp
  stages/prepare.cpp
  stages/pretrained.cpp
  stages/stored_config.cpp
  sweep/agenda.cpp
  sweep/axis.cpp
  sweep/halving.cpp
  sweep/matrix.cpp
  sweep/pool.cpp
  sweep/trials.cpp
  train/checkpoint_record.cpp
  train/held_folder.cpp
  train/schedule.cpp)
target_link_libraries(trainyard_pipeline_core PRIVATE trainyard_data tomlplusplus::tomlplusplus PkgConfig::Yaml protozero::protozero)
target_include_directories(trainyard_pipeline_core PRIVATE ${PROJECT_BINARY_DIR}/generated)
trainyard_favor_build_time(trainyard_pipeline_core)

add_library(trainyard_nvml hardware/gpu_monitor.cpp hardware/nvml.cpp)
target_link_libraries(trainyard_nvml PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

if(TRAINYARD_WITH_CUDA)
  add_library(trainyard_gpu distributed/nccl.cpp hardware/gpu_cuda.cpp)
  target_link_libraries(trainyard_gpu PRIVATE LibTorch::Cuda trainyard_kernels trainyard_nvml fmt::fmt)
else()
  add_library(trainyard_gpu distributed/nccl_absent.cpp hardware/gpu_absent.cpp)
  target_link_libraries(trainyard_gpu PRIVATE LibTorch::LibTorch)
endif()

add_library(trainyard_pipeline
  checkup/all_reduce.cpp
  checkup/burn_in.cpp
  checkup/load_trial.cpp
  distributed/data_parallel.cpp
  distributed/gloo.cpp
  distributed/group.cpp
  distributed/store.cpp
  evaluate/generation.cpp
  evaluate/likelihood.cpp
  evaluate/scoring.cpp
  hardware/errors.cpp
  hardware/machine.cpp
  stages/evaluate.cpp
  stages/loaded_model.cpp
  stages/orders.cpp
  stages/overfitting.cpp
  stages/plan.cpp
  stages/train.cpp
  sweep/slots.cpp
  train/background_writer.cpp
  train/benchmark.cpp
  train/checkpoint.cpp
  train/energy_meter.cpp
  train/learner.cpp
  train/loop.cpp
  train/memory_estimate.cpp
  train/memory_plan.cpp
  train/micro_batch.cpp
  train/optimizer.cpp
  train/profile.cpp
  train/recorder.cpp
  train/stepper.cpp
  train/trainer.cpp)
trainyard_use_torch(trainyard_pipeline)
set_source_files_properties(distributed/gloo.cpp PROPERTIES COMPILE_DEFINITIONS USE_C10D_GLOO)
target_include_directories(trainyard_pipeline PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(trainyard_pipeline
  PUBLIC trainyard_data trainyard_models
  PRIVATE trainyard_pipeline_core trainyard_gpu trainyard_nvml)
