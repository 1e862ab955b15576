#include "models/layers/kv_cache.h"

namespace trainyard::layers {

KvCache::KvCache(std::int64_t layers, std::int64_t capacity)
    : of_layer_(layers), capacity_(capacity) {}

ops::Heads KvCache::extend(std::int64_t layer, const ops::Heads& fresh) {
  const at::Tensor& key = fresh.key;
  at::Tensor& stored = of_layer_.at(layer);
  if (!stored.defined())
    stored = key.new_empty({2, key.size(0), key.size(1), capacity_, key.size(3)});
  const at::Tensor added = stored.narrow(3, length_, key.size(2));
  added[0].copy_(key);
  added[1].copy_(fresh.value);
  const at::Tensor all = stored.narrow(3, 0, length_ + key.size(2));
  return {fresh.query, all[0], all[1]};
}

}  // namespace trainyard::layers
