// Where a test's plugin waits: tests/support/gate.py.
#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <reprise/plugin.hpp>
#include <string>
#include <thread>

namespace reprise::stalling {

class Gate {
 public:
  static sdk::Option option() { return {"folder", REPRISE_OPTION_PATH, "", "Where the gate is"}; }

  explicit Gate(sdk::Host host) : folder_(host.option("folder")) {}

  /// Waits while the folder has the file `closed`, and has a file of its own there meanwhile.
  void pass(const std::function<bool()>& interrupted = [] { return false; }) {
    if (!is_closed()) return;
    const std::filesystem::path mark = folder_ / ("waiting-" + std::to_string(count_++));
    std::ofstream(mark).close();
    while (is_closed() && !interrupted()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::filesystem::remove(mark);
  }

 private:
  bool is_closed() const { return std::filesystem::exists(folder_ / "closed"); }

  std::filesystem::path folder_;
  std::atomic<int> count_ = 0;
};

}  // namespace reprise::stalling
