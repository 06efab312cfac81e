#include "region.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <reprise/error.hpp>
#include <string>

#include "arithmetic.hpp"

namespace reprise::cpu {

Region::Region(std::size_t bytes, [[maybe_unused]] Pages pages)
    : mapped_bytes_(bytes + kHugePage),
      mapping_(mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  if (mapping_ == MAP_FAILED) {
    throw sdk::Failure("the system refused " + std::to_string(bytes >> 20) +
                       " MiB of memory; lower memory.limit or model.context");
  }
  const auto address = reinterpret_cast<std::uintptr_t>(mapping_);
  data_ = static_cast<std::byte*>(mapping_) + (round_up(address, kHugePage) - address);
#ifdef MADV_HUGEPAGE
  madvise(data_, bytes, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

Region::~Region() { munmap(mapping_, mapped_bytes_); }

}  // namespace reprise::cpu
