#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace reprise::cpu {

/// The threads of one model.
class Workers {
 public:
  /// How many processors this process may use.
  static std::size_t available();

  explicit Workers(std::size_t count);
  ~Workers();

  std::size_t count() const { return count_; }

  /// Runs `body` with the threads at hand. `for_each` may be called only from there.
  void enter(const std::function<void()>& body);

  /// Calls task(index, worker) for each index below `tasks`, starting them in order. Calls that
  /// overlap have different `worker` numbers, all below count().
  void for_each(std::size_t tasks, const std::function<void(std::size_t, std::size_t)>& task) const;

 private:
  struct Arena;
  std::size_t count_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace reprise::cpu
