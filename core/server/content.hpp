// A message's content from its parts, for every protocol. All of these throw Error to refuse.
#pragma once

#include <string_view>

#include "core/server/fields.hpp"
#include "core/text/conversation.hpp"
#include "core/vision/picture_reader.hpp"

namespace reprise {

/// Texts that follow each other get a line break between them. A picture gets nothing around it.
class ContentBuilder {
 public:
  /// Both must outlive it. The message has its role, and any content that the parts are to follow.
  ContentBuilder(Message& message, PictureReader& reader) : message_(message), reader_(reader) {}

  void add_text(std::string_view text);
  /// `data` is a file in base64, and `part` is what holds it.
  void add_picture(const Field& part, const Field& data);
  /// Takes only a data: URL. Nothing is ever fetched.
  void add_picture_url(const Field& part, const Field& url);

  bool empty() const { return empty_; }

 private:
  void check_role(const Field& part) const;
  void add_base64(const Field& part, std::string_view base64);

  Message& message_;
  PictureReader& reader_;
  bool empty_ = true;
  bool after_text_ = false;
};

/// For a picture that is given by its address, or by the id of an uploaded file.
[[noreturn]] void refuse_remote_picture(const Field& reference);

}  // namespace reprise
