// Shows a conversation to a compressor plugin as a reprise_history, and collects the changes that
// the plugin asks for. Each change is checked at once, and a bad one fails that call of the
// plugin's.
#pragma once

#include <reprise/compressor.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/chat/compress/cuts.hpp"
#include "core/engine/partition.hpp"

namespace reprise {
class Tokenizer;
}

namespace reprise::compress {

class HistoryView {
 public:
  /// The plugin's function that the view is for. Only `compress` may cut or drop.
  enum class Call { prepare, compress };

  struct Sizes {
    std::uint32_t tokens = 0;             ///< The prompt's length.
    std::vector<std::uint32_t> messages;  ///< The tokens of each message, or empty if unknown.
  };

  /// The messages, the cuts and the tokenizer must outlive the view.
  HistoryView(std::span<const Message> messages, const Cuts& cuts, const Sizes& sizes,
              const Tokenizer& tokenizer, std::function<bool()> interrupted, Call call,
              const Partition& partition = {});
  HistoryView(const HistoryView&) = delete;
  HistoryView& operator=(const HistoryView&) = delete;

  const reprise_history* get() const { return &history_; }

  /// Returns the earlier cuts with the plugin's changes.
  const Cuts& edited() const { return edited_; }
  /// Returns the index of the first message that the plugin changed, or the number of messages.
  std::size_t first_changed() const { return first_changed_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  static HistoryView& self(const reprise_history* history) {
    return *static_cast<HistoryView*>(history->context);
  }
  void add_message(std::size_t index, const Cuts& cuts, std::uint32_t tokens);
  void add_functions();
  void cut(std::size_t message, std::size_t field, std::span<const reprise_cut* const> list);
  void drop(std::size_t first, std::size_t end);

  /// Structs, and the lists of pointers to them that the ABI wants.
  template <class Struct>
  struct Lists {
    std::deque<Struct> items;
    std::deque<std::vector<const Struct*>> lists;

    void add(std::vector<const Struct*>& list, const Struct& item) {
      list.push_back(&items.emplace_back(item));
    }
  };

  std::span<const Message> source_;
  const Tokenizer& tokenizer_;
  std::function<bool()> interrupted_;
  Call call_;
  std::vector<std::vector<MessageField>> texts_;
  Lists<reprise_cut> cuts_;
  Lists<reprise_field> fields_;
  Lists<reprise_message> messages_;
  reprise_history history_{};

  Cuts edited_;
  std::size_t first_changed_;
  std::vector<std::string> warnings_;
};

}  // namespace reprise::compress
