// Private files in a folder that several processes share, and that may be deleted at any time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <reprise/tier.hpp>
#include <string>
#include <string_view>

namespace reprise::disk {

/// Any thread may call it. A fault throws sdk::Failure; an absent file or folder is no fault.
/// Only regular files count, and links among them are never followed.
class Folder {
 public:
  struct Item {
    std::string_view name;
    std::uint64_t bytes;
    double modified;
  };

  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// Replaces the file in one step, and makes the folder if need be. It is not synced, so after a
  /// power cut it may be incomplete.
  void write(const std::string& name, std::initializer_list<sdk::Bytes> parts,
             std::optional<double> modified = {}) const;
  /// Throws unless a file could be written now.
  void check_writable() const;
  /// Fills the room that `reserve` gives for the file's size. A file that shrinks meanwhile fails.
  void read(const std::string& name,
            const std::function<std::span<std::byte>(std::uint64_t)>& reserve) const;
  bool has(const std::string& name) const;
  void set_modified(const std::string& name, double time) const;
  void remove(const std::string& name) const;
  /// Visits the files with that ending, and removes those that killed writers left unfinished.
  void list(std::string_view ending, const std::function<void(const Item&)>& visit) const;
  /// Of the disk that the folder is on, or would be on. Empty if that cannot be told.
  std::optional<std::uint64_t> free_bytes() const;

 private:
  class TemporaryFile;

  [[noreturn]] void fail(const char* action) const;
  void make(const std::filesystem::path& folder) const;

  std::filesystem::path path_;
};

}  // namespace reprise::disk
