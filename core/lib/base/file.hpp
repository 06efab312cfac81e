// Reading files that may be damaged, huge, or changed meanwhile.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace reprise {

/// A regular file, open for reading. It is never mapped: a file that shrinks while it is being read
/// gives an Error and not a signal. Any number of threads may read at once.
class File {
 public:
  using Reader = std::function<void(std::uint64_t offset, std::uint64_t count, void* destination)>;

  explicit File(std::filesystem::path path);
  /// A file that is not on this machine. It has no descriptor, `path` is only for messages, and
  /// `reader` decides which threads may read.
  File(std::filesystem::path path, std::uint64_t size, Reader reader)
      : path_(std::move(path)), descriptor_(-1), size_(size), reader_(std::move(reader)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }

  /// Reads exactly `count` bytes, or throws Error.
  void read(std::uint64_t offset, std::uint64_t count, void* destination) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  std::uint64_t size_ = 0;
  Reader reader_;
};

/// A whole file, less a UTF-8 byte order mark. Throws Error for one over `limit` bytes.
std::string read_text_file(const std::filesystem::path& path, std::uint64_t limit);

}  // namespace reprise
