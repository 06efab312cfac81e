#include "core/lib/base/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::File(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    throw Error(fmt::format("cannot open {}: {}; check the path and its permissions",
                            path_.string(), last_system_error()));
  }
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw Error(path_.string() + " is not a regular file; give the path of one");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::read(std::uint64_t offset, std::uint64_t count, void* destination) const {
  if (reader_) return reader_(offset, count, destination);
  constexpr std::uint64_t kLargestRead = 1U << 30;  // macOS refuses 2 GiB at once
  for (std::uint64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(destination) + done,
              std::min(count - done, kLargestRead), static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) {
      throw Error(fmt::format("cannot read {} at byte {}: {}; download or copy it again",
                              path_.string(), offset + done,
                              got == 0 ? "the file ends there" : last_system_error()));
    }
    done += static_cast<std::uint64_t>(got);
  }
}

std::string read_text_file(const std::filesystem::path& path, std::uint64_t limit) {
  const File file(path);
  if (file.size() > limit) {
    throw Error(fmt::format("{} is {}, over the limit of {}; check that it is the right file",
                            path.string(), format_size(file.size()), format_size(limit)));
  }
  std::string text(file.size(), '\0');
  file.read(0, text.size(), text.data());
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace reprise
