// The host's side of reprise.models: the models that plugins ask for.
#pragma once

#include <reprise/models.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/engine/memory/ledger.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/hub/locate.hpp"

namespace reprise {

/// Offers the interface to every plugin for as long as it lives, which must be longer than any
/// handle. A plugin's models are charged to the ledger with the plugin's name as their payer. Where
/// several live, a plugin's `open` goes to the newest, whose model is the one being loaded. They
/// are made and destroyed on the main thread.
class ModelHost {
 public:
  struct Served {
    LocatedModel located;
    PluginHandle<reprise_backend> backend;
    std::shared_ptr<const Tokenizer> tokenizer;
  };

  /// `runtime` must be there whenever a plugin opens a model.
  ModelHost(Runtime& runtime, std::shared_ptr<Ledger> ledger, Served served);
  ModelHost(const ModelHost&) = delete;
  ModelHost& operator=(const ModelHost&) = delete;
  ~ModelHost();

  /// What parts of the served checkpoint borrow from: its graph before they are opened, and then
  /// its model too, before they are loaded.
  void lend(const reprise_graph* graph, const reprise_model* model = nullptr);

  /// A plugin's "main thread" calls never overlap, whoever asks for them: a handle's calls hold
  /// this, and so must the main thread while it loads or unloads beside a model that is serving.
  static std::recursive_mutex& main_calls();

 private:
  class Held;
  struct Calls;

  Runtime& runtime_;
  std::vector<LoadedPlugin*> plugins_;
  std::shared_ptr<Ledger> ledger_;
  Served served_;
  std::optional<Key> served_vocabulary_;
  const reprise_graph* lender_graph_ = nullptr;
  const reprise_model* lender_ = nullptr;
};

}  // namespace reprise
