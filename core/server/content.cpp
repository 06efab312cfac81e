#include "core/server/content.hpp"

#include <fmt/core.h>

#include "core/server/api_error.hpp"

namespace reprise {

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
    message_.pictures.push_back({message_.content.size(), reader_.read(base64, part.name())});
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

}  // namespace reprise
