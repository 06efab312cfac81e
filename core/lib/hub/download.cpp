#include "core/lib/hub/download.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "core/lib/base/file.hpp"
#include "core/lib/base/progress.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/gguf_names.hpp"
#include "core/lib/hub/cache.hpp"
#include "core/lib/hub/listing.hpp"
#include "core/lib/hub/preview.hpp"
#include "core/lib/hub/selection.hpp"

namespace reprise::hub {
namespace {
namespace fs = std::filesystem;

/// The hub's storage refuses to send a very large file (from 50 GB up) in one reply, but serves any
/// file in ranges.
constexpr std::uint64_t kLargestRequest = 256 << 20;

/// A file that is open for writing, and made if it was not there.
class Output {
 public:
  explicit Output(fs::path path) : path_(std::move(path)) {
    fs::create_directories(path_.parent_path());
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    check(descriptor_ >= 0);
  }
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() { close(descriptor_); }

  void write(std::uint64_t position, std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count =
          pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(position));
      if (count < 0 && errno == EINTR) continue;
      check(count > 0);
      position += count;
      bytes.remove_prefix(count);
    }
  }

  void sync() const { check(fsync(descriptor_) == 0); }

  /// Held until the file is closed. It is the kind of lock that huggingface_hub takes.
  void lock(const std::string& name) const {
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
    if (errno == EWOULDBLOCK) log::info("waiting for another program that is downloading " + name);
    while (flock(descriptor_, LOCK_EX) != 0) check(errno == EINTR);
  }

 private:
  void check(bool success) const {
    if (!success) throw fs::filesystem_error("", path_, {errno, std::generic_category()});
  }

  fs::path path_;
  int descriptor_;
};

bool is_intact(const fs::path& path, const RemoteFile& expected) {
  std::error_code absent;
  if (fs::file_size(path, absent) != expected.size || absent) return false;

  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  const bool git = expected.digest.size() == kSha1Digits;
  if (!context || EVP_DigestInit_ex(context.get(), git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL cannot compute checksums; check its installation");
  }
  if (git) {
    const std::string header = fmt::format("blob {}", expected.size);
    EVP_DigestUpdate(context.get(), header.c_str(), header.size() + 1);
  }
  const File file(path);
  std::vector<char> buffer(1 << 20);
  for (std::uint64_t at = 0; at < expected.size; at += buffer.size()) {
    const std::size_t count = std::min<std::uint64_t>(buffer.size(), expected.size - at);
    file.read(at, count, buffer.data());
    EVP_DigestUpdate(context.get(), buffer.data(), count);
  }
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned length = 0;
  EVP_DigestFinal_ex(context.get(), digest, &length);
  std::string hex;
  for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex == expected.digest;
}

/// One file of one commit.
struct Download {
  Client& client;
  std::string url_path;
  std::string name;
  RemoteFile file;

  /// Fills `partial` to the file's size. Returns whether it built on bytes that were there.
  bool complete(const fs::path& partial) const {
    const Output output(partial);
    if (fs::file_size(partial) > file.size) fs::resize_file(partial, 0);
    const std::uint64_t kept = fs::file_size(partial);
    if (const auto room = fs::space(partial).available; room < file.size - kept) {
      throw Error(fmt::format("{} needs {}, and {} has {} free; free some space, or set HF_HOME",
                              name, format_size(file.size - kept), partial.parent_path().string(),
                              format_size(room)));
    }
    log::write(file.size < ByteProgress::kSmallest ? log::Level::debug : log::Level::info,
               fmt::format("downloading {} ({}){}", name, format_size(file.size),
                           kept > 0 ? ", resuming after " + format_size(kept) : ""));
    const auto size = [&partial] { return fs::file_size(partial); };
    with_retries(
        [&] {
          if (size() < file.size) append(output, size());
        },
        size);
    output.sync();
    return kept > 0;
  }

  void append(const Output& output, std::uint64_t done) const {
    ByteProgress progress("downloading", file.size, done);
    const auto write = [&](std::uint64_t position, std::string_view bytes) {
      done = position + bytes.size();
      if (done > file.size) throw Error(name + " is longer than the hub said; check HF_ENDPOINT");
      output.write(position, bytes);
      progress.update(done);
    };
    while (done < file.size) {
      const std::uint64_t end = std::min(done + kLargestRequest, file.size);
      client.get(url_path, {done, file.size > kLargestRequest ? std::optional(end) : std::nullopt},
                 write);
      if (done < end) throw TransientError(name + " ended early; try again later");
    }
    progress.report();
  }

  void store(const fs::path& blob) const {
    const fs::path partial = blob.string() + ".incomplete";
    // The fault may lie in what an earlier run left, so that earns one try from the start.
    for (bool resumed = true; resumed;) {
      resumed = complete(partial);
      if (is_intact(partial, file)) return fs::rename(partial, blob);
      fs::remove(partial);
    }
    throw Error(name + " arrived with a wrong checksum, and was discarded; try again");
  }
};

/// One commit of a repository, on the hub and in the cache.
class Snapshot {
 public:
  /// Without `commit`, it is the one that the id's revision stands for now.
  explicit Snapshot(const HubId& id, const std::string& commit = "")
      : id_(id),
        cache_(id),
        commit_(commit.empty() ? fetch_commit(client_, id) : commit),
        listing_(fetch_listing(client_, id, commit_)) {}

  fs::path get_model(const Judge& judge) {
    fs::path model = gather_model(
        listing_, id_.gguf, [&](const std::string& name) { return obtain(name); },
        [&](const std::string& name) { preview(name, judge); });
    if (fs::is_directory(model) && !listing_.contains(kTokenizer)) {
      cache_.mark_absent(commit_, kTokenizer);
    }
    cache_.publish(commit_);
    return model;
  }

  std::optional<fs::path> get_head(const std::string& model, const Judge& judge) {
    const std::optional<std::string> name = choose_head(names_in(listing_), model);
    if (!name || gguf_parts(*name).size() > 1) return {};
    preview(*name, judge);
    return obtain(*name);
  }

 private:
  void preview(const std::string& name, const Judge& judge) {
    if (name == "config.json") return preview_folder(cache_.snapshot(commit_), judge);
    preview_gguf(client_, id_, commit_, listing_, name, judge);
  }

  fs::path obtain(const std::string& name) {
    const RemoteFile& file = listing_.at(name);
    if (file.digest.empty()) {
      throw Unavailable(
          fmt::format("the hub gives no checksum for {}; if the model is gated, accept its "
                      "terms and set HF_TOKEN",
                      name));
    }
    fs::path path = cache_.snapshot(commit_) / name;
    if (is_intact(path, file)) return path;

    const Output lock(cache_.lock(file.digest));
    lock.lock(name);
    const fs::path blob = cache_.blob(file.digest);
    if (!is_intact(blob, file)) {
      if (fs::remove(blob)) log::warning("the cached " + name + " was damaged");
      fs::remove(path);
      Download{client_, download_path(id_, commit_, name), name, file}.store(blob);
    }
    cache_.link(commit_, name, file.digest);
    return path;
  }

  Client client_;
  HubId id_;
  RepositoryCache cache_;
  std::string commit_;
  Listing listing_;
};

[[noreturn]] void refuse_unwritten(const fs::filesystem_error& error) {
  throw Error(fmt::format("cannot write {}: {}; correct that, or set HF_HOME to another folder",
                          error.path1().string(), error.code().message()));
}

}  // namespace

fs::path download_model(const HubId& id, const Judge& judge) {
  try {
    return Snapshot(id).get_model(judge);
  } catch (const fs::filesystem_error& error) {
    refuse_unwritten(error);
  }
}

std::optional<fs::path> download_head(const HubId& id, const fs::path& model, const Judge& judge) {
  try {
    const RepositoryCache::Entry entry = RepositoryCache(id).entry_at(model);
    return Snapshot(id, entry.commit).get_head(entry.name, judge);
  } catch (const fs::filesystem_error& error) {
    refuse_unwritten(error);
  }
}

}  // namespace reprise::hub
