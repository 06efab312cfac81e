// The base class of a model family. decoder.hpp has the blocks that most families are made of.
#pragma once

#include <vector>

#include "checkpoint.hpp"
#include "family.h"
#include "graph.hpp"
#include "plugin.hpp"

namespace reprise::sdk {

class Family : public Plugin {
 public:
  /// `architectures` are literals.
  explicit Family(std::vector<const char*> architectures)
      : architectures_(std::move(architectures)) {
    architectures_.push_back(nullptr);
    table_ = {sizeof table_,        this,    architectures_.data(),
              call_describe,        release, call_describe_part,
              call_gives_embeddings};
  }

  virtual Graph describe(Host host, const Checkpoint& checkpoint) const = 0;
  virtual Graph describe_part(Host /*host*/, const Checkpoint& checkpoint,
                              const std::string& part) const {
    throw Failure("models of architecture " + checkpoint.architecture() + " have no part " + part,
                  REPRISE_UNSUPPORTED);
  }
  /// It goes by the settings alone. If it throws, the answer is no, and `describe` gives the
  /// reason.
  virtual bool gives_embeddings(const Checkpoint& /*checkpoint*/) const { return false; }

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_FAMILY_INTERFACE ? &table_ : nullptr;
  }

 private:
  static reprise_status call_describe(const reprise_family* family, const reprise_host* host,
                                      const reprise_checkpoint* checkpoint,
                                      const reprise_graph** graph, reprise_error* error) {
    return guarded(error, [&] {
      const auto& self = *static_cast<const Family*>(family->context);
      *graph = (new ExportedGraph(self.describe(Host(host), Checkpoint(checkpoint))))->get();
    });
  }
  static reprise_status call_describe_part(const reprise_family* family, const reprise_host* host,
                                           const reprise_checkpoint* checkpoint, const char* part,
                                           const reprise_graph** graph, reprise_error* error) {
    return guarded(error, [&] {
      const auto& self = *static_cast<const Family*>(family->context);
      *graph =
          (new ExportedGraph(self.describe_part(Host(host), Checkpoint(checkpoint), part)))->get();
    });
  }
  static std::int32_t call_gives_embeddings(const reprise_family* family,
                                            const reprise_checkpoint* checkpoint) {
    try {
      const auto& self = *static_cast<const Family*>(family->context);
      return self.gives_embeddings(Checkpoint(checkpoint)) ? 1 : 0;
    } catch (...) {
      return 0;
    }
  }
  static void release(const reprise_graph* graph) {
    delete static_cast<ExportedGraph*>(graph->context);
  }

  std::vector<const char*> architectures_;
  reprise_family table_{};
};

}  // namespace reprise::sdk
