#include "region.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <reprise/error.hpp>
#include <string>

#include "arithmetic.hpp"

namespace reprise::cpu {

Region::Region(std::size_t bytes, Pages pages)
    : mapped_bytes_(bytes + kHugePage),
      mapping_(mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
  if (mapping_ == MAP_FAILED) {
    throw sdk::Failure("the system refused " + std::to_string(bytes >> 20) +
                       " MiB of memory; lower memory.limit or model.context");
  }
  const auto address = reinterpret_cast<std::uintptr_t>(mapping_);
  data_ = static_cast<std::byte*>(mapping_) + (round_up(address, kHugePage) - address);
  use(pages);
}

void Region::use([[maybe_unused]] Pages pages) {
#ifdef MADV_HUGEPAGE
  madvise(data_, mapped_bytes_ - kHugePage, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

void Region::give_back(std::size_t offset, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t start = round_up(offset, page);
  const std::size_t end = (offset + bytes) / page * page;
  if (start >= end) return;
#ifdef __linux__
  madvise(data_ + start, end - start, MADV_DONTNEED);
#else
  // Elsewhere that advice is only a hint.
  mmap(data_ + start, end - start, PROT_READ | PROT_WRITE,
       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
#endif
}

Region::~Region() { munmap(mapping_, mapped_bytes_); }

}  // namespace reprise::cpu
