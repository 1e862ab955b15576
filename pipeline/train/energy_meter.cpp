#include "pipeline/train/energy_meter.h"

namespace trainyard {

EnergyMeter::EnergyMeter(const distributed::Machine& machine) : machine_(machine) {
  if (const std::optional<hardware::Gpu>& gpu = machine.gpu()) monitor_.emplace(gpu->pci_bus_id);
}

EnergyMeter::Reading EnergyMeter::read() const {
  if (!monitor_) return {};
  const hardware::SensorTotals own = monitor_->totals();
  return {machine_.group().sum({own.joules / machine_.processes_on_gpu()})[0], own.seconds};
}

}  // namespace trainyard
