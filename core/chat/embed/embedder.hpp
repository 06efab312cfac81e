// A loaded model that turns texts into embeddings. It keeps nothing between requests.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/chat/embed/pooler.hpp"
#include "core/chat/service/loaded_model.hpp"

namespace reprise {

/// The answer to one batch of texts.
struct Embeddings {
  enum class Outcome { done, abandoned, failed };
  /// A batch is abandoned if its client has left, or the embedder has been stopped.
  Outcome outcome = Outcome::done;
  std::vector<float> values;  ///< If done, each text's embedding in turn. All are finite.
  std::string failure;        ///< If failed, the reason, for the client.
};

/// Runs the model on a thread of its own. Any thread may call it, and the main one destroys it.
///
/// A step packs as many whole texts as fit. The batches that wait give it a text each in turn, so a
/// short one passes a long one, and single texts from many clients share a step. On an exact
/// backend a text's embedding does not depend on the others.
class Embedder final : public LoadedModel {
 public:
  using Text = std::vector<Token>;
  /// It is called once, on the embedder's thread, so it must neither block nor throw.
  using Sink = std::function<void(Embeddings)>;

  /// `runner` must give a row for every token of a step, and have room in its pool for a step of
  /// as many sequences as it has state slots.
  Embedder(std::unique_ptr<Runner> runner, Pooler pooler, ModelInfo model,
           std::shared_ptr<const Tokenizer> tokenizer, ServiceMemory memory);
  ~Embedder() override { stop(); }

  /// A request has no long work before it is submitted.
  void interrupt() override {}
  /// Waits for the step under way, and abandons the batches that are left.
  void stop() override;

  /// Its `context` is the most tokens in one text.
  const ModelInfo& model() const override { return model_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }
  const ServiceMemory& memory() const override { return memory_; }
  std::size_t dimensions() const { return pooler_.dimensions(); }

  /// Returns a client's text as the model takes it: between the tokenizer's prefix and suffix, and
  /// with no control token from its bytes.
  Text tokens_of(const std::string& text) const;

  /// Starts on a batch, and returns at once. Setting `hung_up`, which may be null, abandons it
  /// after the step under way. Throws Error unless there is a text, and each has from one to
  /// `context` tokens of the vocabulary.
  void submit(std::vector<Text> texts, CancelFlag hung_up, Sink sink) const;

 private:
  struct Batch {
    std::vector<Text> texts;
    CancelFlag hung_up;
    Sink sink;
    Embeddings result;
    std::size_t taken = 0;  ///< So many of the texts have been given to a step.
  };
  /// One text of a step.
  struct Place {
    Batch* batch;
    std::size_t text;
  };

  void serve();
  bool take_arrivals();
  std::vector<Place> fill_step();
  void run(const std::vector<Place>& step);
  void answer_finished();

  std::unique_ptr<Runner> runner_;
  const Pooler pooler_;
  const ModelInfo model_;
  const std::shared_ptr<const Tokenizer> tokenizer_;
  const ServiceMemory memory_;

  // Only the embedder's thread uses these two.
  std::list<Batch> batches_;  ///< The one whose turn is next comes first.
  std::vector<float> rows_;

  mutable std::mutex mutex_;  ///< Guards the members below.
  mutable std::condition_variable wake_;
  mutable std::list<Batch> arrivals_;
  bool stopping_ = false;
  std::once_flag joined_;
  std::thread thread_;  ///< Last, so that it starts when the rest is ready.
};

}  // namespace reprise
