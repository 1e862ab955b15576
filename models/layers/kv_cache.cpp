#include "models/layers/kv_cache.h"

namespace trainyard::models {

KvCache::KvCache(std::int64_t layers, std::int64_t capacity)
    : of_layer_(layers), capacity_(capacity) {}

ops::Heads KvCache::extend(std::int64_t layer, const ops::Heads& fresh) {
  const at::Tensor& key = fresh.key;
  at::Tensor& stored = of_layer_.at(layer);
  if (!stored.defined()) stored = key.new_empty({2, key.size(1), capacity_, key.size(2)});
  const at::Tensor all = stored.narrow(2, 0, length_ + key.size(0)).transpose(1, 2);
  all[0].slice(0, length_).copy_(key);
  all[1].slice(0, length_).copy_(fresh.value);
  return {fresh.query, all[0], all[1]};
}

}  // namespace trainyard::models
