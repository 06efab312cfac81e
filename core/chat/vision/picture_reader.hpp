// How an adapter turns a picture's file into a Picture. PictureCache implements it.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/engine/model/picture.hpp"
#include "core/engine/partition.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {

/// Turns the pictures of a request into what the served model will see. Any thread may call it.
class PictureReader {
 public:
  virtual ~PictureReader() = default;

  /// `base64` is a PNG, JPEG or WebP file, and `where` names its place in the request. Throws
  /// Error, with that name, for one that is corrupt, too large or of another format; and for any,
  /// if the model takes only text. Throws OverLimit if there is no memory for it just now. The
  /// picture's key is `partition`'s alone, and so is all that is kept under it.
  virtual std::shared_ptr<const Picture> read(std::string_view base64, std::string_view where,
                                              const Partition& partition) = 0;

 protected:
  [[noreturn]] static void refuse(std::string_view where, std::string_view reason) {
    throw Error(
        std::string("the picture in ").append(where).append(" cannot be used: ").append(reason));
  }
};

}  // namespace reprise
