#include "core/chat/transcript/habits.hpp"

#include "core/chat/template/probes.hpp"

namespace reprise::transcript {
namespace {

constexpr const char* kLater = "ProbeLater";

bool in_order(const std::string& text, std::initializer_list<std::string_view> words) {
  std::size_t from = 0;
  for (const std::string_view word : words) {
    from = text.find(word, from);
    if (from++ == std::string::npos) return false;
  }
  return true;
}

bool keeps_system(const ChatTemplate& chat_template, const Seams& seams) {
  const Message later{Role::system, kLater};
  const Message reply{Role::assistant, probe::kAnswer};
  const std::string shown = probe::text_of(
      chat_template,
      {{{Role::system, "Words"}, probe::question(), later, reply, later, probe::question()}});
  return in_order(shown, {probe::kQuestion, kLater, probe::kAnswer, kLater, probe::kQuestion}) &&
         seams.between(Seams::Ending::system, Role::assistant, false) != nullptr &&
         seams.between(Seams::Ending::assistant, Role::system, false) != nullptr;
}

/// A template may show the time, to any precision.
std::string without_digits(std::string text) {
  std::erase_if(text, [](char byte) { return byte >= '0' && byte <= '9'; });
  return text;
}

bool is_append_only(const ChatTemplate& chat_template) {
  Message call = probe::calls(1);
  call.reasoning = probe::kThought;
  const std::vector<std::vector<Message>> rounds = {
      {{Role::system, "Words"}, probe::question()},
      {call, probe::result()},
      {{Role::assistant, probe::kAnswer, probe::kThought}, probe::question()},
      {{Role::assistant, probe::kAnswer}, probe::question()}};
  Conversation conversation{.tools = {probe::kTool}};
  std::string before;
  for (const std::vector<Message>& round : rounds) {
    conversation.messages.insert(conversation.messages.end(), round.begin(), round.end());
    const std::string after = without_digits(probe::text_of(chat_template, conversation));
    if (!after.empty() && !after.starts_with(before)) return false;
    before = after;
  }
  return true;
}

}  // namespace

Habits Habits::of(const ChatTemplate& chat_template, const Seams& seams) {
  const auto shown = [&](std::vector<Message> messages) {
    return probe::text_of(chat_template, {std::move(messages), {probe::kTool}});
  };
  const Message question = probe::question();
  const Message result = probe::result();
  const Message later{Role::user, kLater};
  Message two_calls = probe::calls(2);
  two_calls.tool_calls.back() = {"probe0002", probe::kToolName, R"({"place": "ProbeLater"})"};
  Message second_result = result;
  second_result.tool_call_id = two_calls.tool_calls.back().id;
  const bool shows_one_call =
      in_order(shown({question, probe::calls(1), result}), {probe::kArgument});
  const Message reply{Role::assistant, probe::kAnswer};
  const Message system{Role::system, kLater};
  // A template that fails on every trial tells nothing by that.
  const bool is_silent = shown({question}).empty();
  const auto shows = [&](std::vector<Message> messages,
                         std::initializer_list<std::string_view> words) {
    return is_silent || in_order(shown(std::move(messages)), words);
  };
  return {
      .takes_system = shows({system, question}, {kLater}),
      .system_needs_question_last = !shown({question, probe::calls(1), result}).empty() &&
                                    !shows({system, question, probe::calls(1), result}, {kLater}),
      .keeps_system_in_place = keeps_system(chat_template, seams),
      .takes_user_after_user = in_order(shown({question, later}), {probe::kQuestion, kLater}),
      .takes_user_after_result = !shown({question, probe::calls(1), result, later}).empty(),
      .takes_parallel_calls =
          !shows_one_call ||
          in_order(shown({question, two_calls, result, second_result}), {probe::kArgument, kLater}),
      .takes_empty_reply = !shown({question, {Role::assistant}, later}).empty(),
      .takes_reply_after_reply =
          shows({question, reply, reply, later}, {probe::kAnswer, probe::kAnswer}),
      .needs_question_first =
          !shows({reply, question}, {probe::kAnswer}) || !shows({reply}, {probe::kAnswer}),
      .takes_result_without_call =
          shows({question, reply, probe::result(kLater)}, {kLater}) &&
          shows({question, result, result, question, probe::result(kLater)}, {kLater}),
      .takes_call_without_result = shows({question, probe::calls(1), later}, {kLater}),
      .append_only = is_append_only(chat_template)};
}

Habits Habits::strictest() {
  return {.keeps_system_in_place = false,
          .takes_user_after_user = false,
          .takes_user_after_result = false,
          .takes_empty_reply = false,
          .takes_reply_after_reply = false,
          .needs_question_first = true,
          .takes_result_without_call = false,
          .takes_call_without_result = false};
}

}  // namespace reprise::transcript
