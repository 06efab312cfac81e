#include "core/server/request_cost.hpp"

#include <algorithm>
#include <array>

namespace reprise::cost {
namespace {

/// The densest JSON, such as [[],[],...], takes about this much once it is parsed.
constexpr std::uint64_t kPerSyntaxByte = 32;
/// Text, with its rendering and its tokens. A byte that is no letter or space may be a whole token.
constexpr std::uint64_t kPerLetter = 32;
constexpr std::uint64_t kPerOtherByte = 48;
/// An object may be a message, of which the template and the transcript each keep copies.
constexpr std::uint64_t kPerObject = 1280;
/// The parser's two buffers, which grow by doubling, and the decoded file.
constexpr std::uint64_t kPerByteOfLargestPicture = 4;
/// A tiny file may be a thousand tokens. Their list grows by doubling, and each run has its place.
constexpr std::uint64_t kPerPictureToken = 16;

/// The engine, the cache's page chain and summary, and the transcript each keep a prompt's tokens.
constexpr std::uint64_t kPerKeptToken = 32;
/// Those that keep a message: the outline, the transcript, the read-ahead and a stored response.
constexpr std::uint64_t kMessageCopies = 4;
/// Those that keep a schema's text, beside the parsers: the turn, and the reply's settings.
constexpr std::uint64_t kSchemaCopies = 2;
/// With the table that finds it.
constexpr std::uint64_t kPerStopByte = 10;

/// A choice's index, finish reason and empty lists: as JSON, as text, and on their way out.
constexpr std::uint64_t kPerGatheredChoice = 2 << 10;
/// Its text likewise, with escapes.
constexpr std::uint64_t kPerGatheredToken = 64;
/// What a choice or a prompt takes while it waits, beside its tokens.
constexpr std::uint64_t kPerWaitingChoice = 256;

/// The bytes of a JSON text, by what they may turn into.
struct Makeup {
  std::uint64_t syntax = 0;
  std::uint64_t text = 0;
  std::uint64_t cost_of_text = 0;
  std::uint64_t pictures = 0;
  std::uint64_t largest_picture = 0;
  std::uint64_t objects = 0;
};

std::uint64_t of_text(std::string_view text) {
  const std::uint64_t letters = std::ranges::count_if(text, [](char byte) {
    return byte == ' ' || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
  });
  return kPerLetter * letters + kPerOtherByte * (text.size() - letters);
}

std::uint64_t size_of(std::string_view text) { return text.size(); }

/// As the three protocols send one: a data URL, or a PNG, JPEG or WebP file in base64.
bool is_picture(std::string_view key, std::string_view value) {
  constexpr std::array<std::string_view, 4> kStarts = {"iVBOR", "/9j/", "\\/9j\\/", "UklGR"};
  if (key == "url" || key == "image_url") return value.starts_with("data:image");
  return key == "data" &&
         std::ranges::any_of(kStarts, [&](auto start) { return value.starts_with(start); });
}

/// The content of the string whose opening quote is at the start of `json`.
std::string_view first_string(std::string_view json) {
  std::size_t end = 1;
  while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
  return json.substr(1, end - 1);
}

Makeup makeup_of(std::string_view json) {
  Makeup found;
  std::string_view last;
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '{') ++found.objects;
    if (json[at] != '"') continue;
    const std::string_view string = first_string(json.substr(at));
    if (is_picture(last, string)) {
      found.pictures += string.size();
      found.largest_picture = std::max<std::uint64_t>(found.largest_picture, string.size());
    } else {
      found.text += string.size();
      found.cost_of_text += of_text(string);
    }
    last = string;
    at += string.size() + 1;
  }
  found.syntax = json.size() - found.text - found.pictures;
  return found;
}

std::uint64_t sum_over(const Message& message, std::uint64_t (*measure)(std::string_view)) {
  std::uint64_t sum = measure(message.content) + measure(message.reasoning) +
                      measure(message.tool_call_id) + measure(message.name);
  for (const ToolCall& call : message.tool_calls) {
    sum += measure(call.id) + measure(call.name) + measure(call.arguments);
  }
  return sum;
}

std::uint64_t to_keep(const Conversation& conversation) {
  std::uint64_t bytes = conversation.template_variables.size();
  std::uint64_t files = 0;
  for (const Message& message : conversation.messages) {
    bytes += 2 * sizeof message + sum_over(message, size_of) +
             message.tool_calls.size() * sizeof(ToolCall);
    for (const MessagePicture& each : message.pictures) {
      files += each.picture->memory_bytes();
    }
  }
  for (const std::string& tool : conversation.tools) bytes += sizeof(std::string) + tool.size();
  return kMessageCopies * bytes + files;
}

/// A ReplyParser holds each schema as text, and parsed.
std::uint64_t in_a_parser(std::string_view schema) {
  constexpr std::uint64_t kEmptySchema = 1 << 10;
  const Makeup makeup = makeup_of(schema);
  return kEmptySchema + kPerSyntaxByte * makeup.syntax + 3 * schema.size();
}

}  // namespace

std::uint64_t to_work(std::string_view body) {
  const Makeup it = makeup_of(body);
  return kPerSyntaxByte * it.syntax + it.cost_of_text + kPerObject * it.objects +
         kLeastPerByte * it.pictures + kPerByteOfLargestPicture * it.largest_picture;
}

std::uint64_t to_render(const Conversation& conversation) {
  std::uint64_t bytes = of_text(conversation.template_variables);
  for (const Message& message : conversation.messages) {
    bytes += sum_over(message, of_text) + kPerObject * (1 + message.tool_calls.size());
    for (const MessagePicture& each : message.pictures)
      bytes += kPerPictureToken * each.picture->tokens();
  }
  for (const std::string& tool : conversation.tools) bytes += of_text(tool);
  return bytes;
}

std::uint64_t to_answer(const Request& request, const OutputOptions& output_options,
                        const Conversation& rendered) {
  const auto& biases = request.sampling.logit_bias;
  std::uint64_t bytes =
      kPerKeptToken * request.prompt.size() + biases.capacity() * sizeof biases[0];
  bytes += to_keep(rendered);
  if (request.constraint) bytes += request.constraint->memory_bound();
  for (const std::string& stop : request.stop) bytes += kPerStopByte * stop.size();

  // One reads the reply, and a constraint and stop strings may each follow it with their own.
  const std::uint64_t parsers = 1 + (request.constraint ? 1 : 0) + (request.stop_scope ? 1 : 0);
  for (const OutputOptions::Tool& tool : output_options.tools) {
    bytes += parsers * (in_a_parser(tool.parameters) + 3 * tool.name.size()) +
             kSchemaCopies * tool.parameters.size();
  }
  return bytes + (parsers + kSchemaCopies) *
                     (output_options.answer_schema.size() + output_options.reply_start.size());
}

std::uint64_t of_later_choices(const Choices& choices, std::size_t at_once, const Request& first,
                               const OutputOptions& output_options) {
  std::uint64_t bytes = kPerWaitingChoice * choices.size();
  std::size_t longest = 0;
  for (const SeededPrompt& prompt : choices.prompts) {
    bytes +=
        sizeof(Token) * (prompt.tokens.capacity() + (choices.echoes ? prompt.tokens.size() : 0));
    longest = std::max(longest, prompt.tokens.size());
  }
  // The first's own room serves for one of them. It is counted again for what they are made from.
  const std::uint64_t running =
      to_answer(first, output_options, {}) + kPerKeptToken * (longest - first.prompt.size());
  return bytes + at_once * running;
}

std::uint64_t to_gather(std::uint64_t tokens) {
  return kPerGatheredChoice + kPerGatheredToken * tokens;
}

}  // namespace reprise::cost
