#include "options.hpp"

#include "thread_pool.hpp"

namespace reprise::cpu {

std::string Options::describe() const {
  return instruction_set.name + ", " + std::to_string(threads) +
         (threads == 1 ? " thread" : " threads");
}

std::shared_ptr<const Workers> Options::workers(std::shared_ptr<const Workers> lent) const {
  if (lent != nullptr && lent->count() == threads) return lent;
  return make_workers ? make_workers() : make_thread_pool(threads);
}

}  // namespace reprise::cpu
