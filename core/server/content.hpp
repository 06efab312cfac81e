// A message's content from its parts, for every protocol. All of these throw Error to refuse.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "core/chat/conversation.hpp"
#include "core/server/api_error.hpp"
#include "core/server/fields.hpp"

namespace reprise {

/// Calls PictureReader::read for one request.
using ReadPicture =
    std::function<std::shared_ptr<const Picture>(std::string_view base64, std::string_view where)>;

/// What the messages of one request are read with.
///
/// A part that the model cannot take becomes a sentence that says so, with a warning: a client
/// sends its history with every turn, so to refuse one would be for good. It is refused only where
/// a person has just put it, in the newest question or in a system message.
struct ContentReader {
  /// Call it once all the messages are read.
  void finish(const std::vector<Message>& messages) const;

  RequestBody& body;
  const ReadPicture& read_picture;
  std::optional<Refusal>
      of_last_question;  ///< Why a part of the user's latest message is left out.
};

/// Texts that follow each other get a line break between them. A picture gets nothing around it.
class ContentBuilder {
 public:
  /// Both must outlive it. The message has its role, and any content that the parts are to follow.
  ContentBuilder(Message& message, ContentReader& reader);

  RequestBody& body() const { return reader_.body; }
  Message& message() const { return message_; }
  bool empty() const { return empty_; }

  void add_text(std::string_view text);

  /// Runs `add`, which adds a part by the calls below or refuses it. `what` names the part for the
  /// model, such as "A picture".
  void try_to_add(const Field& part, std::string_view what, const std::function<void()>& add);
  /// `data` is a file in base64, and `part` is what holds it.
  void add_picture(const Field& part, const Field& data);
  /// Takes only a data: URL. Nothing is ever fetched.
  void add_picture_url(const Field& part, const Field& url);
  /// Takes only a data: URL of text, and otherwise refuses the part's type.
  void add_file_url(const Field& part, const Field& url);

 private:
  void check_role(const Field& part) const;
  void add_base64(const Field& part, std::string_view base64);

  Message& message_;
  ContentReader& reader_;
  bool empty_ = true;
  bool after_text_ = false;
};

/// Whether a result is a tool's own JSON value, and neither text nor a list of parts.
bool is_data(const Field& content);
/// The text that the model reads for such a value.
std::string data_text(const Field& content);

/// Refuses a picture that is given by its address, or by the id of an uploaded file.
[[noreturn]] void refuse_remote_picture(const Field& reference);

/// Refuses a sound or a file.
[[noreturn]] void refuse_media(const Field& type);

}  // namespace reprise
