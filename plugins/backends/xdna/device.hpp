// The driver's objects, with owners. Every function throws sdk::Failure when the driver fails.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "driver.h"
#include "kernel_files.hpp"

namespace reprise::xdna {

/// Held during each use of the driver, since models may run at once.
std::recursive_mutex& driver_mutex();

class Device {
 public:
  /// `driver_file` is empty for the one beside the plugin.
  Device(const std::string& driver_file, std::uint32_t index);

  const xdna_driver& driver() const { return *driver_; }
  xdna_device* handle() const { return handle_.get(); }
  std::string name() const { return driver_->name(handle()); }

 private:
  const xdna_driver* driver_;
  std::unique_ptr<xdna_device, void (*)(xdna_device*)> handle_;
};

class Buffer {
 public:
  Buffer(const Device& device, xdna_kernel* kernel, std::int32_t argument, std::size_t bytes);

  template <class Value>
  std::span<Value> as() const {
    return {static_cast<Value*>(mapped_), bytes_ / sizeof(Value)};
  }
  void sync(std::int32_t direction) const;
  /// The device would run past the end of a short buffer without a word.
  xdna_buffer* holding(std::size_t bytes) const;

 private:
  const xdna_driver* driver_;
  std::unique_ptr<xdna_buffer, void (*)(xdna_buffer*)> handle_;
  std::size_t bytes_;
  void* mapped_ = nullptr;
};

/// One kernel on a device, with its buffers for A and C.
class Kernel {
 public:
  /// Runs one product, and throws unless the result is right for the shape in the file's name.
  Kernel(Device device, const KernelFile& file);

  const Shape& shape() const { return shape_; }
  std::string device_name() const { return device_.name(); }
  /// Room for a B, which must not outlive the kernel.
  Buffer new_b() const { return {device_, handle_.get(), XDNA_B, shape_.b_bytes()}; }
  /// Fill this, and then call `upload_a`.
  std::span<std::int8_t> a() const { return a_.as<std::int8_t>(); }
  void upload_a() const { a_.sync(XDNA_TO_DEVICE); }
  /// `b` has been synced. The result lasts until the next call.
  std::span<const std::int32_t> multiply(const Buffer& b) const;

 private:
  void test(const KernelFile& file) const;

  Device device_;
  Shape shape_;
  std::unique_ptr<xdna_kernel, void (*)(xdna_kernel*)> handle_;
  Buffer instructions_;
  Buffer a_;
  Buffer c_;
};

}  // namespace reprise::xdna
