#include "device.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <random>
#include <reprise/plugin.hpp>

namespace reprise::xdna {
namespace {

constexpr std::uint32_t kTimeoutMilliseconds = 10'000;

/// The name has no ".so", so that the host does not take the file for a plugin.
std::string own_driver() {
  std::error_code unreadable;
  if (!std::filesystem::exists("/dev/accel", unreadable)) {
    throw sdk::Absent(
        "there is no NPU (no /dev/accel); it needs a Ryzen AI processor, Linux 6.11 or later and "
        "the amdxdna driver");
  }
  static const char anchor = 0;
  Dl_info plugin{};
  if (dladdr(&anchor, &plugin) == 0) throw sdk::Failure("the plugin cannot find its own file");
  const auto file = std::filesystem::path(plugin.dli_fname).replace_filename("xdna-xrt.driver");
  if (std::filesystem::exists(file, unreadable)) return file;
  throw sdk::Failure("it was built without XRT; install amdxdna's XRT, and build again");
}

/// It stays loaded, as XRT leaves threads behind.
const xdna_driver* open_driver(const std::string& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, XDNA_DRIVER_SYMBOL) : nullptr;
  if (entry == nullptr) {
    throw sdk::Failure(std::string("its driver cannot be loaded (") + dlerror() +
                       "); check XRT's installation, and plugin.xdna.driver");
  }
  const xdna_driver* driver = reinterpret_cast<decltype(&reprise_xdna_driver)>(entry)();
  if (driver == nullptr || !REPRISE_HAS(driver, xdna_driver, launch)) {
    throw sdk::Failure(file + " is from an older release; build it again");
  }
  return driver;
}

xdna_kernel* load_kernel(const Device& device, const KernelFile& file) {
  xdna_kernel* kernel = nullptr;
  try {
    sdk::checked(device.driver().load, device.handle(), file.xclbin.c_str(), &kernel);
  } catch (const sdk::Failure& failure) {
    throw sdk::Failure("the NPU refuses " + file.xclbin.string() + " (" + failure.what() +
                       "); make it again for this NPU");
  }
  return kernel;
}

Buffer upload_instructions(const Device& device, xdna_kernel* kernel, const KernelFile& file) {
  const std::vector<std::uint32_t> words = read_instructions(file.instructions);
  Buffer buffer(device, kernel, XDNA_INSTRUCTIONS, words.size() * sizeof words[0]);
  std::ranges::copy(words, buffer.as<std::uint32_t>().begin());
  buffer.sync(XDNA_TO_DEVICE);
  return buffer;
}

}  // namespace

std::recursive_mutex& driver_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

Device::Device(const std::string& driver_file, std::uint32_t index)
    : driver_(open_driver(driver_file.empty() ? own_driver() : driver_file)),
      handle_(nullptr, driver_->close) {
  xdna_device* device = nullptr;
  try {
    sdk::checked(driver_->open, index, &device);
  } catch (const sdk::Failure& failure) {
    throw sdk::Failure("NPU " + std::to_string(index) + " cannot be opened (" + failure.what() +
                       "); check plugin.xdna.device, and the rights to /dev/accel");
  }
  handle_.reset(device);
}

Buffer::Buffer(const Device& device, xdna_kernel* kernel, std::int32_t argument, std::size_t bytes)
    : driver_(&device.driver()), handle_(nullptr, driver_->release), bytes_(bytes) {
  const std::uint32_t flags = argument == XDNA_INSTRUCTIONS ? XDNA_CACHEABLE : XDNA_HOST_ONLY;
  std::int32_t group = 0;
  xdna_buffer* buffer = nullptr;
  try {
    sdk::checked(driver_->group, kernel, argument, &group);
    sdk::checked(driver_->allocate, device.handle(), bytes, flags, group, &buffer, &mapped_);
  } catch (const sdk::Failure& failure) {
    throw sdk::Failure("the NPU gives no buffer of " + std::to_string(bytes) + " bytes (" +
                       failure.what() + "); raise `ulimit -l`, or set plugin.xdna.cache to off");
  }
  handle_.reset(buffer);
}

void Buffer::sync(std::int32_t direction) const {
  sdk::checked(driver_->sync, handle_.get(), direction);
}

xdna_buffer* Buffer::holding(std::size_t bytes) const {
  if (bytes_ >= bytes) return handle_.get();
  throw sdk::Failure("a buffer has " + std::to_string(bytes_) + " bytes, and the kernel takes " +
                     std::to_string(bytes));
}

Kernel::Kernel(Device device, const KernelFile& file)
    : device_(std::move(device)),
      shape_(file.shape),
      handle_(load_kernel(device_, file), device_.driver().unload),
      instructions_(upload_instructions(device_, handle_.get(), file)),
      a_(device_, handle_.get(), XDNA_A, shape_.a_bytes()),
      c_(device_, handle_.get(), XDNA_C, shape_.c_bytes()) {
  test(file);
}

std::span<const std::int32_t> Kernel::multiply(const Buffer& b) const {
  const auto words = static_cast<std::uint32_t>(instructions_.as<std::uint32_t>().size());
  const xdna_launch launch{XDNA_RUN_INSTRUCTIONS,
                           instructions_.holding(4 * std::size_t{words}),
                           words,
                           a_.holding(shape_.a_bytes()),
                           b.holding(shape_.b_bytes()),
                           c_.holding(shape_.c_bytes()),
                           kTimeoutMilliseconds};
  std::ranges::fill(c_.as<std::int32_t>(), 0);
  c_.sync(XDNA_TO_DEVICE);
  sdk::checked(device_.driver().launch, handle_.get(), &launch);
  c_.sync(XDNA_FROM_DEVICE);
  return c_.as<std::int32_t>();
}

void Kernel::test(const KernelFile& file) const {
  const Buffer weights = new_b();
  const auto b = weights.as<std::int8_t>();
  std::minstd_rand random;
  for (const auto values : {a(), b}) {
    for (std::int8_t& value : values) value = static_cast<std::int8_t>(random() >> 8);
  }
  upload_a();
  weights.sync(XDNA_TO_DEVICE);
  const auto c = multiply(weights);
  // A diagonal meets every row and every column.
  for (std::size_t i = 0; i < std::max(shape_.tokens, shape_.outputs); ++i) {
    const std::size_t row = i % shape_.tokens;
    const std::size_t column = i % shape_.outputs;
    std::int32_t sum = 0;
    for (std::size_t k = 0; k < shape_.inputs; ++k) {
      sum += a()[row * shape_.inputs + k] * b[k * shape_.outputs + column];
    }
    if (c[row * shape_.outputs + column] == sum) continue;
    throw sdk::Failure(file.xclbin.string() + " does not compute the int8 product of " +
                       shape_.name() + " that its name says; make it again with xdna_kernels.py");
  }
}

}  // namespace reprise::xdna
