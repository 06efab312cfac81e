// What `reprise bench` and `reprise report` time.
#pragma once

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>
#include <vector>

#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/step_pace.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {

/// Sequences that are fed random tokens, in the steps that a server would take. They ask for
/// shortlists, if the runner was loaded with them.
class Subjects {
 public:
  Subjects(Runner& runner, std::uint32_t count)
      : runner_(runner),
        pace_(runner.capacity().step_tokens, runner.capacity().step_grain),
        all_(count) {
    for (Subject& it : all_) {
      it.sequence = runner.create();
      it.state.resize(runner.capacity().state_bytes);
      it.logits.resize(runner.capacity().vocabulary);
      it.sequence->export_state(it.state);
    }
  }

  /// Feeds `count` tokens to each of the first `streams`, and wants logits after every `per_output`
  /// of them. Returns the seconds.
  double feed(std::uint32_t streams, std::uint32_t count, std::uint32_t per_output) {
    std::vector<Token> tokens(std::size_t{streams} * count);
    for (Token& token : tokens)
      token = static_cast<Token>(random_() % runner_.capacity().vocabulary);
    std::vector<Feed> feeds(streams);
    double seconds = 0;
    for (std::uint32_t done = 0; done < count;) {
      const auto start = std::chrono::steady_clock::now();
      const std::uint32_t paced = pace_.tokens_at(depth_ + done);
      const std::uint32_t chunk =
          std::min({count - done, per_output, std::max(paced / streams, 1U)});
      const bool wanted = (done + chunk) % per_output == 0;
      for (std::size_t i = 0; i < streams; ++i) {
        Subject& it = all_[i];
        if (!it.sequence->reserve(chunk)) throw Error("the pool is full; raise memory.limit");
        feeds[i] = {it.sequence.get(), std::span(tokens).subspan(i * count + done, chunk),
                    std::span(it.logits).first(wanted ? it.logits.size() : 0)};
        if (wanted && runner_.capacity().shortlist > 0) feeds[i].shortlists = &it.shortlists;
      }
      runner_.step(feeds);
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
      if (per_output > 1) pace_.note(streams * chunk, depth_ + done, took.count());
      seconds += took.count();
      done += chunk;
    }
    return seconds;
  }

  /// Returns the seconds of one step of the first sequence, which must have had its depth set.
  double step(std::uint32_t count) {
    const StepPace learned = std::exchange(pace_, {count, count});
    const double seconds = feed(1, count, count);
    pace_ = learned;
    return seconds;
  }

  /// Depths must not fall from one call to the next, since a recurrent state is kept for only one.
  /// Returns the seconds that the new tokens took.
  double set_depth(std::uint32_t depth) {
    for (Subject& it : all_) {
      it.sequence->truncate(depth_);
      it.sequence->import_state(it.state);
    }
    const double seconds = depth > depth_ ? feed(all_.size(), depth - depth_, depth - depth_) : 0;
    for (Subject& it : all_) it.sequence->export_state(it.state);
    depth_ = depth;
    return seconds;
  }

 private:
  struct Subject {
    std::unique_ptr<Sequence> sequence;
    std::vector<std::byte> state;
    std::vector<float> logits;
    Shortlists shortlists;
  };

  Runner& runner_;
  StepPace pace_;
  std::vector<Subject> all_;
  std::uint32_t depth_ = 0;
  std::mt19937 random_;
};

}  // namespace reprise
