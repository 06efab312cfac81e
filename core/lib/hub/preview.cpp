#include "core/lib/hub/preview.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/gguf.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise::hub {
namespace {

/// A File::Reader for a file on the hub. A header's length is not known before its end, so each
/// request asks for more than the last.
class RangeReader {
 public:
  /// `failure` is set to what a read throws, which a plugin may pass on as a mere message.
  RangeReader(Client& client, std::string path, std::uint64_t size, std::exception_ptr& failure)
      : client_(client), path_(std::move(path)), size_(size), failure_(failure) {}

  void operator()(std::uint64_t offset, std::uint64_t count, void* destination) {
    if (count == 0) return;
    if (offset < start_ || offset + count > start_ + bytes_.size()) {
      try {
        with_retries([&] { fetch(offset, std::min(size_, offset + std::max(count, window_))); });
      } catch (...) {
        failure_ = std::current_exception();
        throw;
      }
      window_ = std::min(4 * window_, kLargestWindow);
    }
    if (offset + count > size_) throw Error(path_ + " was read past its end");
    std::memcpy(destination, bytes_.data() + (offset - start_), count);
  }

 private:
  static constexpr std::uint64_t kLargestWindow = 4 << 20;
  /// Ends the transfer from a server that sends the whole file in place of a range.
  struct Enough : std::exception {};

  void fetch(std::uint64_t first, std::uint64_t end) {
    start_ = first;
    bytes_.clear();
    try {
      client_.get(path_, {first, end}, [&](std::uint64_t position, std::string_view bytes) {
        const std::uint64_t from = std::max(position, first);
        const std::uint64_t to = std::min(position + bytes.size(), end);
        if (from < to) bytes_ += bytes.substr(from - position, to - from);
        if (position + bytes.size() > end) throw Enough();
      });
    } catch (const Enough&) {
      return;
    }
    if (first + bytes_.size() < end) throw TransientError(path_ + " ended early; try again later");
  }

  Client& client_;
  std::string path_;
  std::uint64_t size_;
  std::exception_ptr& failure_;
  std::uint64_t window_ = 256 << 10;
  std::uint64_t start_ = 0;
  std::string bytes_;
};

}  // namespace

void preview_gguf(Client& client, const HubId& id, const std::string& commit,
                  const Listing& listing, const std::string& name, const Judge& judge) {
  std::exception_ptr failure;
  const auto open = [&](const std::string& part) {
    const std::uint64_t size = listing.at(part).size;
    return std::make_shared<const File>(
        part, size, RangeReader(client, download_path(id, commit, part), size, failure));
  };
  try {
    const auto file = open(name);
    refuse_placeholder(*file);
    if (first_bytes(*file, 4) != "GGUF") refuse_file(name, "is not a GGUF file; use another one");
    const Checkpoint model = open_gguf(file, open);
    if (judge) judge(model);
  } catch (const Error& error) {
    if (failure) std::rethrow_exception(failure);
    throw Unavailable(error.what());
  }
}

void preview_folder(const std::filesystem::path& folder, const Judge& judge) {
  try {
    const Checkpoint model = open_hugging_face_folder(folder, FolderParts::settings);
    if (judge) judge(model);
  } catch (const Error& error) {
    throw Unavailable(error.what());
  }
}

}  // namespace reprise::hub
