#include "folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <system_error>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

namespace reprise::disk {

struct Descriptor {
  explicit Descriptor(int opened = -1) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  int number;
};

namespace {
namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".reprise-draft-";
constexpr std::string_view kTemporaryRandomPart = "XXXXXX";
// Without O_NONBLOCK, a pipe under one of our names would hold a reader for ever.
constexpr int kReadFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
// macOS refuses to read or write more than 2 GiB in one call.
constexpr std::size_t kLargestTransfer = 1 << 30;

std::array<timespec, 2> file_times(double time) {
  const double seconds = std::floor(time);
  const timespec both{static_cast<time_t>(seconds), static_cast<long>((time - seconds) * 1e9)};
  return {both, both};
}

/// A writer locks its temporary file before the first byte, and a kill releases the lock.
void remove_if_abandoned(int folder, const char* name) {
  const Descriptor temporary(openat(folder, name, kReadFlags));
  struct stat status {};
  if (fstat(temporary.number, &status) != 0 || !S_ISREG(status.st_mode)) return;
  const bool may_be_new = status.st_size == 0 && status.st_mtime + 60 > std::time(nullptr);
  if (!may_be_new && flock(temporary.number, LOCK_SH | LOCK_NB) == 0) unlinkat(folder, name, 0);
}

}  // namespace

/// A new file, which goes again unless it is published.
class Folder::TemporaryFile {
 public:
  explicit TemporaryFile(const Folder& folder) : folder_(folder) {
    if (!create() && errno == ENOENT) {
      folder.make(folder.path_);
      create();
    }
    if (file_.number < 0) folder.fail("write to");
    flock(file_.number, LOCK_EX);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    if (!path_.empty()) unlink(path_.c_str());
  }

  void append(sdk::Bytes bytes) const {
    while (!bytes.empty()) {
      const ssize_t count =
          ::write(file_.number, bytes.data(), std::min(bytes.size(), kLargestTransfer));
      if (count < 0 && errno != EINTR) folder_.fail("write to");
      if (count > 0) bytes = bytes.subspan(count);
    }
  }

  void publish(const std::string& name, std::optional<double> modified) {
    if (modified) futimens(file_.number, file_times(*modified).data());
    const fs::path target = folder_.path_ / name;
    if (rename(path_.c_str(), target.c_str()) != 0) folder_.fail("write to");
    path_.clear();
  }

 private:
  bool create() {
    path_ = (folder_.path_ / kTemporaryPrefix).string().append(kTemporaryRandomPart);
    file_.number = mkostemp(path_.data(), O_CLOEXEC);
    return file_.number >= 0;
  }

  const Folder& folder_;
  std::string path_;
  Descriptor file_;
};

void Folder::fail(const char* action) const {
  const int cause = errno;
  const bool is_full = cause == ENOSPC || cause == EDQUOT;
  throw sdk::Failure(std::string("cannot ") + action + ' ' + path_.string() + ": " +
                         std::generic_category().message(cause) +
                         (is_full ? "; free some space" : "; repair that") +
                         ", or set plugin.disk.path",
                     is_full ? REPRISE_FULL : REPRISE_FAILED);
}

void Folder::make(const fs::path& folder) const {
  const auto is_made = [&] { return mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST; };
  if (is_made()) return;
  if (errno != ENOENT || !folder.has_relative_path()) fail("create");
  make(folder.parent_path());
  if (!is_made()) fail("create");
}

void Folder::write(const std::string& name, std::initializer_list<sdk::Bytes> parts,
                   std::optional<double> modified) const {
  TemporaryFile temporary(*this);
  for (const sdk::Bytes part : parts) temporary.append(part);
  temporary.publish(name, modified);
}

void Folder::check_writable() const { TemporaryFile(*this).append(std::array{std::byte{}}); }

void Folder::read(const std::string& name,
                  const std::function<std::span<std::byte>(std::uint64_t)>& reserve) const {
  const fs::path path = path_ / name;
  const Descriptor file(open(path.c_str(), kReadFlags));
  if (file.number < 0 && (errno == ENOENT || errno == ELOOP)) return;
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail("read from");
  if (!S_ISREG(status.st_mode)) return;
  for (std::span<std::byte> room = reserve(status.st_size); !room.empty();) {
    const ssize_t count = ::read(file.number, room.data(), std::min(room.size(), kLargestTransfer));
    if (count == 0) throw sdk::Failure("a file in " + path_.string() + " shrank while it was read");
    if (count < 0 && errno != EINTR) fail("read from");
    if (count > 0) room = room.subspan(count);
  }
}

bool Folder::has(const std::string& name) const {
  const fs::path path = path_ / name;
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) return S_ISREG(status.st_mode);
  if (errno != ENOENT) fail("read from");
  return false;
}

void Folder::set_modified(const std::string& name, double time) const {
  const fs::path path = path_ / name;
  if (utimensat(AT_FDCWD, path.c_str(), file_times(time).data(), AT_SYMLINK_NOFOLLOW) != 0 &&
      errno != ENOENT) {
    fail("write to");
  }
}

void Folder::remove(const std::string& name) const {
  const fs::path path = path_ / name;
  if (has(name) && unlink(path.c_str()) != 0 && errno != ENOENT) fail("delete from");
}

void Folder::list(std::string_view ending, const std::function<void(const Item&)>& visit) const {
  const auto close_folder = [](DIR* opened) { closedir(opened); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder(opendir(path_.c_str()));
  if (!folder && errno == ENOENT) return;
  if (!folder) fail("read from");
  const int descriptor = dirfd(folder.get());
  while (true) {
    errno = 0;
    const dirent* entry = readdir(folder.get());
    if (entry == nullptr && errno != 0) fail("read from");
    if (entry == nullptr) return;
    const std::string_view name = entry->d_name;
    struct stat status {};
    if (name.starts_with(kTemporaryPrefix) &&
        name.size() == kTemporaryPrefix.size() + kTemporaryRandomPart.size()) {
      remove_if_abandoned(descriptor, entry->d_name);
    } else if (name.ends_with(ending) &&
               fstatat(descriptor, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
               S_ISREG(status.st_mode)) {
      visit({name, static_cast<std::uint64_t>(status.st_size),
             static_cast<double>(status.st_mtim.tv_sec) + status.st_mtim.tv_nsec * 1e-9});
    }
  }
}

std::optional<std::uint64_t> Folder::free_bytes() const {
  for (fs::path folder = path_;; folder = folder.parent_path()) {
    std::error_code failure;
    const fs::space_info space = fs::space(folder, failure);
    if (!failure) return space.available;
    if (!folder.has_relative_path()) return {};
  }
}

}  // namespace reprise::disk
