/* For LD_PRELOAD with glibc. A block ends at a closed page, and its addresses are never used again,
 * so an overrun or a use after free ends the process at once. ASan would not see those in ggml, in
 * a driver, or in the kernels that a software GPU compiles. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

void* __libc_memalign(size_t alignment, size_t size);
void* __libc_realloc(void* block, size_t size);
void __libc_free(void* block);

/* Each block takes two of the 65,530 mappings that a process may have. So the many small ones, and
 * any beyond the most, come from glibc. */
enum { kPage = 4096, kPlainAlignment = 16, kLeastBytes = 120, kMostBlocks = 28000 };
static const size_t kArenaBytes = (size_t)1 << 42;
static const int kClosed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

typedef struct {
  char* pages;
  size_t page_bytes;
  size_t size;
} Header;

static char* arena;
static atomic_size_t used;
static atomic_int blocks;

__attribute__((constructor)) static void reserve_arena(void) {
  arena = mmap(NULL, kArenaBytes, PROT_NONE, kClosed, -1, 0);
  if (arena == MAP_FAILED) __builtin_trap();
}

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static bool is_guarded(const char* block) {
  return arena != NULL && block >= arena && block < arena + kArenaBytes;
}

void* aligned_alloc(size_t alignment, size_t size) {
  if (alignment < kPlainAlignment) alignment = kPlainAlignment;
  if (arena == NULL || size < kLeastBytes || alignment > kPage || blocks > kMostBlocks) {
    return __libc_memalign(alignment, size);
  }
  const size_t padded = round_up(size, alignment);
  const size_t page_bytes = round_up(padded + sizeof(Header), kPage);
  char* pages = arena + atomic_fetch_add(&used, page_bytes + kPage);
  if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0) return NULL;
  ++blocks;
  Header* block = (Header*)(pages + page_bytes - padded);
  block[-1] = (Header){pages, page_bytes, size};
  return block;
}

void free(void* block) {
  if (!is_guarded(block)) {
    __libc_free(block);
    return;
  }
  const Header header = ((const Header*)block)[-1];
  void* closed = mmap(header.pages, header.page_bytes, PROT_NONE, kClosed | MAP_FIXED, -1, 0);
  if (closed == MAP_FAILED) __builtin_trap();
  --blocks;
}

void* malloc(size_t size) { return aligned_alloc(kPlainAlignment, size); }

void* calloc(size_t count, size_t size) {
  void* block = aligned_alloc(kPlainAlignment, count * size);
  return block == NULL || is_guarded(block) ? block : memset(block, 0, count * size);
}

void* realloc(void* block, size_t size) {
  if (!is_guarded(block)) return __libc_realloc(block, size);
  void* moved = malloc(size);
  if (moved == NULL) return NULL;
  const size_t before = ((const Header*)block)[-1].size;
  memcpy(moved, block, before < size ? before : size);
  free(block);
  return moved;
}

int posix_memalign(void** block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block == NULL ? ENOMEM : 0;
}
