#include "bpe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <queue>
#include <tuple>
#include <utility>

#include "../shared/refusals.hpp"
#include "../shared/unicode.hpp"

namespace reprise::bpe {
namespace {

/// A visible Latin-1 byte is spelled as itself, and the 68 others count up from U+0100.
constexpr auto kByteOfCharacter = [] {
  std::array<int, 256 + 68> bytes{};
  std::size_t next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes.at(byte) = visible ? byte : -1;
    if (!visible) bytes.at(next++) = byte;
  }
  return bytes;
}();

/// Nothing if the spelling has a character that stands for no byte.
std::optional<std::string> spelled_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Character character = first_character(spelling);
    const auto code = static_cast<std::size_t>(character.code);
    if (code >= kByteOfCharacter.size() || kByteOfCharacter.at(code) < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter.at(code));
    spelling.remove_prefix(character.bytes);
  }
  return bytes;
}

/// Nothing unless the spelling is like "<0x0A>".
std::optional<char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling.back() != '>') return {};
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return {};
  return static_cast<char>(byte);
}

std::string with_spaces(std::string_view spelling) {
  std::string text;
  while (!spelling.empty()) {
    const bool is_mark = spelling.starts_with(kSpaceMark);
    text += is_mark ? ' ' : spelling.front();
    spelling.remove_prefix(is_mark ? kSpaceMark.size() : 1);
  }
  return text;
}

std::uint64_t pair_key(Token left, Token right) {
  return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
}

}  // namespace

/// One word as a linked list of tokens, with a heap of the merges that it allows.
class Bpe::Word {
 public:
  explicit Word(const Bpe& bpe) : bpe_(bpe) {}

  void encode(std::string_view text, std::vector<Token>& tokens) {
    if (bpe_.alphabet_ == Alphabet::bytes) {
      add_bytes(text);
    } else {
      add_characters(text, tokens);
    }
    flush(tokens);
  }

 private:
  static constexpr Token kGone = -1;
  /// A link that is not below the number of symbols leads nowhere.
  struct Symbol {
    Token token;
    std::uint32_t previous;
    std::uint32_t next;
  };
  using Candidate = std::tuple<std::uint32_t, std::uint32_t, Token>;  // rank, place, result

  void add(Token token) {
    const auto place = static_cast<std::uint32_t>(symbols_.size());
    symbols_.push_back({token, place - 1, place + 1});
  }

  void add_bytes(std::string_view text) {
    bool after_unknown = false;
    for (const char byte : text) {
      std::optional<Token> token = bpe_.byte_tokens_[static_cast<unsigned char>(byte)];
      const bool is_unknown = !token;
      if (is_unknown && !(after_unknown && bpe_.fuse_unknown_)) token = bpe_.unknown_;
      after_unknown = is_unknown;
      if (token) add(*token);
    }
  }

  // Here a word is the whole text. What lies before two characters that no merge joins is finished
  // alone, which gives the same tokens and keeps the heap as small as a real word's.
  void add_characters(std::string_view text, std::vector<Token>& tokens) {
    std::int32_t previous = -1;
    while (!text.empty()) {
      const Character character = first_character(text);
      const auto found = bpe_.character_tokens_.find(character.code);
      if (found == bpe_.character_tokens_.end()) {
        add_bytes(text.substr(0, character.bytes));
        previous = -1;
      } else {
        if (previous >= 0 && !bpe_.joinable_.contains(pair_key(previous, character.code))) {
          flush(tokens);
        }
        add(found->second);
        previous = character.code;
      }
      text.remove_prefix(character.bytes);
    }
  }

  /// Merges the symbols, and moves what is left of them to `tokens`.
  void flush(std::vector<Token>& tokens) {
    for (std::uint32_t place = 0; place < symbols_.size(); ++place) consider(place);
    while (!candidates_.empty()) {
      const auto [rank, place, result] = candidates_.top();
      candidates_.pop();
      // An earlier merge may have taken either half.
      const Merge* merge = merge_at(place);
      if (merge != nullptr && merge->result == result) apply(place, result);
    }
    for (const Symbol& symbol : symbols_) {
      if (symbol.token != kGone) tokens.push_back(symbol.token);
    }
    symbols_.clear();
  }

  const Merge* merge_at(std::uint32_t place) const {
    if (place >= symbols_.size()) return nullptr;
    const Symbol& left = symbols_[place];
    if (left.token == kGone || left.next >= symbols_.size()) return nullptr;
    return bpe_.find_merge(left.token, symbols_[left.next].token);
  }

  void consider(std::uint32_t place) {
    if (const Merge* merge = merge_at(place))
      candidates_.emplace(merge->rank, place, merge->result);
  }

  void apply(std::uint32_t place, Token result) {
    Symbol& left = symbols_[place];
    Symbol& right = symbols_[left.next];
    left.token = result;
    left.next = right.next;
    right.token = kGone;
    if (left.next < symbols_.size()) symbols_[left.next].previous = place;
    consider(left.previous);
    consider(place);
  }

  const Bpe& bpe_;
  std::vector<Symbol> symbols_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

Bpe::Bpe(const Vocabulary& vocabulary)
    : alphabet_(vocabulary.alphabet),
      unknown_(vocabulary.unknown),
      fuse_unknown_(vocabulary.fuse_unknown) {
  read_pieces(vocabulary);
  read_merges(vocabulary);
}

void Bpe::read_pieces(const Vocabulary& vocabulary) {
  std::size_t size = vocabulary.tokens.size();
  std::size_t most_bytes = 0;
  for (const std::string& spelling : vocabulary.tokens) most_bytes += spelling.size();
  for (const AddedToken& added : vocabulary.added) {
    size = std::max<std::size_t>(size, added.id + 1);
    most_bytes += added.text.size();
  }
  kinds_.resize(size);
  std::vector<std::string_view> added_texts(size);
  for (const AddedToken& added : vocabulary.added) {
    added_texts[added.id] = added.text;
    kinds_[added.id] = added.control ? Kind::control : Kind::added;
  }
  bytes_.reserve(most_bytes);  // so that the views of it stay valid
  starts_.resize(size + 1);
  for (Token id = 0; std::cmp_less(id, size); ++id) {
    std::string_view spelling;
    if (std::cmp_less(id, vocabulary.tokens.size())) spelling = vocabulary.tokens[id];
    const std::optional<std::string> spelled = bytes_of(spelling);
    if (added_texts[id].empty()) {
      bytes_ += spelled ? *spelled : spelling;
    } else if (alphabet_ == Alphabet::characters && !is_control(id)) {
      bytes_ += with_spaces(added_texts[id]);
    } else {
      bytes_ += added_texts[id];
    }
    starts_[id + 1] = bytes_.size();
    const std::string_view bytes = piece(id);
    if (bytes.empty() || bytes != spelled || is_control(id)) continue;
    if (is_fallback(spelling)) {
      kinds_[id] = Kind::fallback;
    } else if (alphabet_ == Alphabet::characters) {
      const Character first = first_character(spelling);
      if (first.bytes == spelling.size() && first.code >= 0) character_tokens_[first.code] = id;
      continue;
    }
    if (bytes.size() == 1) byte_tokens_[static_cast<unsigned char>(bytes.front())] = id;
    if (vocabulary.ignore_merges) whole_words_.emplace(bytes, id);
  }
}

void Bpe::read_merges(const Vocabulary& vocabulary) {
  boost::unordered_flat_map<std::string_view, Token> ids(vocabulary.tokens.size());
  for (Token id = 0; static_cast<std::size_t>(id) < vocabulary.tokens.size(); ++id) {
    if (!vocabulary.tokens[id].empty()) ids.emplace(vocabulary.tokens[id], id);
  }
  const auto id_of = [&](std::string_view spelling) {
    const auto found = ids.find(spelling);
    if (found == ids.end()) {
      refuse_damaged(vocabulary.origin,
                     fmt::format("a merge needs token {}, which it lacks", quote(spelling)));
    }
    return found->second;
  };
  std::string joined;
  merges_.reserve(vocabulary.merges.size());
  for (std::uint32_t rank = 0; rank < vocabulary.merges.size(); ++rank) {
    const auto& [left, right] = vocabulary.merges[rank];
    const std::uint64_t key = pair_key(id_of(left), id_of(right));
    const Token result = id_of(joined.assign(left).append(right));
    if (!is_control(result)) merges_[key] = {rank, result};
    if (alphabet_ == Alphabet::characters) {
      joinable_.insert(pair_key(last_character(left).code, first_character(right).code));
    }
  }
}

bool Bpe::is_fallback(std::string_view spelling) const {
  return alphabet_ == Alphabet::characters && fallback_byte(spelling);
}

std::optional<std::string> Bpe::bytes_of(std::string_view spelling) const {
  if (alphabet_ == Alphabet::bytes) return spelled_bytes(spelling);
  const std::optional<char> byte = fallback_byte(spelling);
  return byte ? std::string(1, *byte) : with_spaces(spelling);
}

Token Bpe::find(std::string_view spelling) const {
  const std::string bytes = bytes_of(spelling).value_or(std::string(spelling));
  const Kind kind = is_fallback(spelling) ? Kind::fallback : Kind::ordinary;
  Token ordinary = -1;
  for (Token id = 0; std::cmp_less(id, size()); ++id) {
    if (kinds_[id] == Kind::added || kinds_[id] == Kind::control) {
      const bool has_spaces = alphabet_ == Alphabet::characters && !is_control(id);
      if (piece(id) == (has_spaces ? bytes : spelling)) return id;
    } else if (ordinary < 0 && kinds_[id] == kind && piece(id) == bytes) {
      ordinary = id;
    }
  }
  return ordinary;
}

const Bpe::Merge* Bpe::find_merge(Token left, Token right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

void Bpe::encode(std::span<const std::string_view> words, std::vector<Token>& tokens) const {
  Word word(*this);
  for (const std::string_view text : words) {
    const auto whole = whole_words_.empty() ? whole_words_.end() : whole_words_.find(text);
    if (whole != whole_words_.end()) {
      tokens.push_back(whole->second);
    } else {
      word.encode(text, tokens);
    }
  }
}

}  // namespace reprise::bpe
