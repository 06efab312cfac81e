// Workers without TBB, which a cross compiler does not bring along.
#include "plugins/backends/cpu/workers.hpp"

namespace reprise::cpu {

struct Workers::Arena {};

std::size_t Workers::available() { return 1; }
Workers::Workers(std::size_t count) : count_(count) {}
Workers::~Workers() = default;

void Workers::enter(const std::function<void()>& body) { body(); }

void Workers::for_each(std::size_t tasks,
                       const std::function<void(std::size_t, std::size_t)>& task) const {
  for (std::size_t i = 0; i < tasks; ++i) task(i, i % count_);
}

}  // namespace reprise::cpu
