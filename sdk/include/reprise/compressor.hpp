// The base classes of a history compressor. compressor.h has the contract.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compressor.h"
#include "plugin.hpp"

namespace reprise::sdk {

/// See reprise_cut.
struct Cut {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string mark;
  bool operator==(const Cut&) const = default;
};

inline std::string_view text_of(const reprise_field& field) { return {field.text, field.length}; }

inline std::vector<Cut> cuts_of(const reprise_field& field) {
  std::vector<Cut> cuts;
  for (const reprise_cut* cut : std::span(field.cuts, field.cut_count)) {
    cuts.push_back({cut->begin, cut->end, cut->mark});
  }
  return cuts;
}

/// What the model sees of `text`.
inline std::string shortened(std::string_view text, std::span<const Cut> cuts) {
  std::string result;
  std::size_t done = 0;
  for (const Cut& cut : cuts) {
    result.append(text.substr(done, cut.begin - done)).append(cut.mark);
    done = cut.end;
  }
  return result.append(text.substr(done));
}

/// See reprise_history. Valid for the call that it is given to.
class History {
 public:
  /// For a history that the caller has made, and that is therefore whole.
  explicit History(const reprise_history* history) : history_(history), whole_(history) {}
  /// `whole` is a copy of `history` that has every field of every struct, and outlives this.
  History(const reprise_history* history, const reprise_history* whole)
      : history_(history), whole_(whole) {}

  std::size_t size() const { return whole_->message_count; }
  const reprise_message& operator[](std::size_t index) const { return *whole_->messages[index]; }
  std::uint32_t tokens() const { return whole_->tokens; }
  std::uint64_t partition() const { return whole_->partition; }

  std::uint32_t count_tokens(std::string_view text) const {
    return whole_->count_tokens(history_, text.data(), text.size());
  }
  void cut(std::size_t message, std::size_t field, std::span<const Cut> cuts) const {
    std::vector<reprise_cut> plain;
    std::vector<const reprise_cut*> list;
    plain.reserve(cuts.size());
    for (const Cut& cut : cuts) {
      plain.push_back({sizeof(reprise_cut), cut.begin, cut.end, cut.mark.c_str()});
      list.push_back(&plain.back());
    }
    checked(whole_->cut, history_, message, field, list.data(), list.size());
  }
  void drop(std::size_t first, std::size_t end) const {
    checked(whole_->drop, history_, first, end);
  }
  void warn(const std::string& line) const { whole_->warn(history_, line.c_str()); }
  bool interrupted() const { return whole_->interrupted(history_) != 0; }

 private:
  const reprise_history* history_;
  const reprise_history* whole_;
};

/// See reprise_compressor_needs.
struct CompressorNeeds {
  std::uint64_t heap_bytes = 0;
  std::uint64_t model_bytes = 0;
  std::string device = {};
};

/// A compressor with its options read. Once started, it is called from several threads at once.
class Editor {
 public:
  virtual ~Editor() = default;

  virtual CompressorNeeds needs(bool /*crowded*/) { return {}; }
  virtual void start(std::uint32_t context) = 0;
  virtual std::uint32_t high_water(std::uint32_t settled) const noexcept = 0;
  /// Returns the name of the method that it used.
  virtual std::string compress(History history) = 0;
  virtual void prepare(History /*history*/) {}
};

class HistoryCompressor : public Plugin {
 public:
  virtual std::unique_ptr<Editor> open(Host host) const = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_COMPRESSOR_INTERFACE ? &table_ : nullptr;
  }

 private:
  /// A copy of a history and of every struct below it, each in its whole form.
  struct WholeHistory {
    explicit WholeHistory(const reprise_history* given)
        : history(read_sized(given)), messages(history.messages, history.message_count) {
      history.messages = messages.items().data();
      for (reprise_message* message : messages.items()) {
        const auto own = fields.emplace_back(message->fields, message->field_count).items();
        message->fields = own.data();
        for (reprise_field* field : own) {
          field->cuts = cuts.emplace_back(field->cuts, field->cut_count).items().data();
        }
      }
    }

    reprise_history history;
    SizedList<reprise_message> messages;
    std::vector<SizedList<reprise_field>> fields;
    std::vector<SizedList<reprise_cut>> cuts;
  };

  static Editor& self(reprise_editor* editor) { return *reinterpret_cast<Editor*>(editor); }
  static reprise_status call_open(const reprise_compressor* compressor, const reprise_host* host,
                                  reprise_editor** editor, reprise_error* error) {
    return guarded(error, [&] {
      auto opened = static_cast<const HistoryCompressor*>(compressor->context)->open(Host(host));
      *editor = reinterpret_cast<reprise_editor*>(opened.release());
    });
  }
  static void call_close(reprise_editor* editor) { delete &self(editor); }
  static reprise_status call_needs(reprise_editor* editor, std::int32_t crowded,
                                   reprise_compressor_needs* needs, reprise_error* error) {
    return guarded(error, [&] {
      const CompressorNeeds own = self(editor).needs(crowded != 0);
      reprise_compressor_needs answer{.heap_bytes = own.heap_bytes, .model_bytes = own.model_bytes};
      copy_text(own.device, answer.device);
      write_sized(answer, needs);
    });
  }
  static reprise_status call_start(reprise_editor* editor, std::uint32_t context,
                                   reprise_error* error) {
    return guarded(error, [&] { self(editor).start(context); });
  }
  static std::uint32_t call_high_water(const reprise_editor* editor, std::uint32_t settled) {
    return reinterpret_cast<const Editor*>(editor)->high_water(settled);
  }
  static reprise_status call_compress(reprise_editor* editor, const reprise_history* history,
                                      reprise_epoch* epoch, reprise_error* error) {
    return guarded(error, [&] {
      const WholeHistory whole(history);
      reprise_epoch answer{};
      copy_text(self(editor).compress(History(history, &whole.history)), answer.method);
      write_sized(answer, epoch);
    });
  }
  static reprise_status call_prepare(reprise_editor* editor, const reprise_history* history,
                                     reprise_error* error) {
    return guarded(error, [&] {
      const WholeHistory whole(history);
      self(editor).prepare(History(history, &whole.history));
    });
  }

  reprise_compressor table_{sizeof table_,   this,          call_open,
                            call_close,      call_needs,    call_start,
                            call_high_water, call_compress, call_prepare};
};

}  // namespace reprise::sdk
