// A plain KV quantizer under test, and the error that it may make, given what it declares.
#pragma once

#include <reprise/kv.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace reprise::check::kv {

/// The key or the value of one head.
using Row = std::vector<float>;

/// Each call throws Error if the quantizer writes outside its room.
class Codec {
 public:
  /// `name` says which rows it is for, if it is one of a layered quantizer's. Throws Error if it
  /// declares a layout of GGUF's with blocks of another size.
  Codec(const reprise_kv_quantizer& table, std::string name);

  const reprise_kv_quantizer& table() const { return table_; }
  /// Returns `what`, with its name in front if it has one.
  std::string place(const std::string& what) const;
  bool fits(std::size_t head_size) const { return head_size % table_.block_values == 0; }

  /// Into room that holds `filler`, and is aligned to only two bytes.
  std::vector<std::byte> encode(const Row& row, std::byte filler = {}) const;
  Row decode(const std::vector<std::byte>& blocks) const;
  /// Returns what a backend that knows the layout reads, or nothing if the layout is its own.
  Row read_as_declared(const std::vector<std::byte>& blocks) const;
  /// Returns a model's row as a backend gives it to `encode`.
  Row rotated(Row row) const;

  /// Returns the sum of squared errors that it may make in a row. In a layout of GGUF's, that is
  /// 1.3 times the error of the SDK's encoder. In its own, each value may be off by half a step of
  /// the crudest sound use of its bits: as a float with five bits of exponent and two to six of
  /// fraction, or as an integer beside a 16-bit scale for each block.
  double allowed_squares(const Row& row) const;

  /// Throws Error unless a model's rows come back within what is allowed on the whole, and each
  /// within three times its share. On the whole, no more than `most` of their length is allowed.
  void require_round_trips(std::span<const Row> rows, const std::string& what,
                           double most = 1) const;

 private:
  const reprise_kv_quantizer& table_;
  std::string name_;
  void (*declared_encode_)(std::span<const float>, std::byte*) = nullptr;
  void (*declared_decode_)(const std::byte*, std::span<float>) = nullptr;
};

/// Such as "values of layer 3".
std::string name_of(const reprise_kv_rows& rows);

double sum_of_squares(const Row& row);
double squared_distance(const Row& a, const Row& b);

}  // namespace reprise::check::kv
