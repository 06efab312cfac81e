#include "core/server/content.hpp"

#include <fmt/format.h>

#include "core/engine/memory/ledger.hpp"
#include "core/lib/base/base64.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise {

bool is_data(const Field& content) {
  if (!content.is_array()) return content && !content.is_string();
  for (std::size_t i = 0; i < content.size(); ++i) {
    if (!content.at(i).is_object() || !content.at(i)["type"].is_string()) return true;
  }
  return false;
}

std::string data_text(const Field& content) {
  if (content.is_object()) content.accept_members();
  for (std::size_t i = 0; content.is_array() && i < content.size(); ++i) {
    if (content.at(i).is_object()) content.at(i).accept_members();
  }
  return content.text();
}

void ContentReader::finish(const std::vector<Message>& messages) const {
  if (of_last_question && newest_question(messages) < messages.size()) {
    throw ApiError(*of_last_question);
  }
}

ContentBuilder::ContentBuilder(Message& message, ContentReader& reader)
    : message_(message), reader_(reader) {
  if (message.role == Role::user) reader.of_last_question.reset();
}

void ContentBuilder::try_to_add(const Field& part, std::string_view what,
                                const std::function<void()>& add) {
  try {
    add();
  } catch (const ApiError& error) {
    if (message_.role == Role::system) throw;
    if (message_.role == Role::user && !reader_.of_last_question) {
      reader_.of_last_question = error.refusal();
    }
    add_text(left_out(what));
    part.accept_members();
    body().warn(
        fmt::format("{} is left out, and the model is told so: {}", part.name(), error.what()));
  }
}

void ContentBuilder::add_file_url(const Field& part, const Field& url) {
  const std::string_view text = url.is_string() ? std::string_view(url.string()) : "";
  const std::string_view head = text.substr(0, text.find(','));
  const bool is_text = head.starts_with("data:text/") || head.starts_with("data:application/json");
  if (!is_text || !head.ends_with(";base64") || head == text) refuse_media(part["type"]);
  std::string bytes;
  try {
    bytes = decode_base64(text.substr(head.size() + 1));
  } catch (const Error& error) {
    url.refuse(fmt::format("cannot be used: {}", error.what()));
  }
  if (valid_utf8_length(bytes) < bytes.size()) url.refuse("is not in UTF-8; save the file so");
  add_text(bytes);
}

void ContentBuilder::add_text(std::string_view text) {
  // A stream breaks a reply's text wherever a call comes between.
  if (after_text_ && message_.role != Role::assistant) message_.content += '\n';
  message_.content += text;
  after_text_ = true;
  empty_ = false;
}

void ContentBuilder::add_picture(const Field& part, const Field& data) {
  check_role(part);
  add_base64(part, data.string());
}

void ContentBuilder::add_picture_url(const Field& part, const Field& url) {
  check_role(part);
  const std::string_view text = url.string();
  if (!text.starts_with("data:")) refuse_remote_picture(url);
  const std::size_t comma = text.find(',');
  if (comma == text.npos || !text.substr(0, comma).ends_with(";base64")) {
    url.refuse(R"(is not in base64; start it as "data:image/png;base64,")");
  }
  add_base64(part, text.substr(comma + 1));
}

void ContentBuilder::check_role(const Field& part) const {
  if (message_.role == Role::user || message_.role == Role::tool) return;
  part.refuse(
      fmt::format("is a picture in the {}'s message; send it as the user or in a tool's result",
                  role_name(message_.role)));
}

void ContentBuilder::add_base64(const Field& part, std::string_view base64) {
  try {
    message_.pictures.push_back(
        {message_.content.size(), reader_.read_picture(base64, part.name())});
  } catch (const OverLimit&) {
    throw;  // The next try may find room.
  } catch (const Error& error) {
    throw ApiError({400, error.what(), part.name()});
  }
  after_text_ = false;
  empty_ = false;
}

void refuse_remote_picture(const Field& reference) {
  reference.refuse(
      "refers to a picture elsewhere, but this server fetches nothing; send the picture in base64");
}

void refuse_media(const Field& type) {
  type.refuse(fmt::format("is {}, but this server reads only text and pictures; remove that part",
                          quote(type.string())));
}

}  // namespace reprise
