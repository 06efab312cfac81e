#include "core/cli/line_editor.hpp"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cwchar>
#include <utility>

#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise::editing {

#ifdef __APPLE__
constexpr const char* kUtf8Locale = "UTF-8";
#else
constexpr const char* kUtf8Locale = "C.UTF-8";
#endif

/// In the C locale, which containers have, libedit drops all but ASCII. This changes only its
/// thread.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(before_);
    if (own_ != nullptr) freelocale(own_);
  }

 private:
  locale_t own_ = newlocale(LC_CTYPE_MASK, kUtf8Locale, nullptr);
  locale_t before_ = uselocale(own_);
};

namespace {

constexpr int kRememberedMessages = 500;
constexpr int kPollMilliseconds = 100;

constexpr std::pair<const char*, const char*> kBindings[] = {
    {"\\e[200~", "paste"},         {"\\e\\n", "break-line"},
    {"\\e\\r", "break-line"},      {"\\e[3~", "ed-delete-next-char"},
    {"\\e[1~", "ed-move-to-beg"},  {"\\e[4~", "ed-move-to-end"},
    {"\\e[1;5C", "em-next-word"},  {"\\e[1;5D", "ed-prev-word"},
    {"^W", "ed-delete-prev-word"}, {"^R", "em-inc-search-prev"}};

std::atomic<bool> resized = false;
std::atomic<bool> continued = false;

using Messages = std::unique_ptr<History, decltype(&history_end)>;

/// A file that is absent or damaged gives none.
Messages load_messages(const std::filesystem::path& file) {
  Messages messages(history_init(), history_end);
  if (!messages) throw std::bad_alloc();
  HistEvent event;
  history(messages.get(), &event, H_SETSIZE, kRememberedMessages);
  history(messages.get(), &event, H_SETUNIQUE, 1);
  if (!file.empty()) history(messages.get(), &event, H_LOAD, file.c_str());
  return messages;
}

/// Has the terminal put marks around what is pasted, or stop doing so.
void mark_pastes(bool on) {
  if (isatty(STDERR_FILENO) == 0 || environment_variable("TERM") == "dumb") return;
  std::fputs(on ? "\x1b[?2004h" : "\x1b[?2004l", stderr);
}

unsigned char paste(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view kEnd = L"\x1b[201~";
  std::wstring text;
  wchar_t pair = 0;  // What would only complete the last line break.
  for (wchar_t letter = 0; !text.ends_with(kEnd);) {
    if (el_wgetc(editor, &letter) != 1) return CC_EOF;
    if (letter == std::exchange(pair, 0) || letter == 0) continue;
    if (letter == L'\r' || letter == L'\n') pair = letter == L'\r' ? L'\n' : L'\r';
    text += pair != 0 ? L'\n' : letter;
  }
  text.resize(text.size() - kEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

unsigned char break_line(EditLine* editor, int /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

void follow_terminal(EditLine* editor) {
  if (resized.exchange(false)) el_resize(editor);
  if (!continued.exchange(false)) return;
  // The shell has set the terminal up for itself.
  el_set(editor, EL_PREP_TERM, 0);
  el_set(editor, EL_PREP_TERM, 1);
  mark_pastes(true);
  el_set(editor, EL_REFRESH);
}

/// In place of libedit's own reader, whose handlers send each signal on to the whole process group.
int read_letter(EditLine* editor, wchar_t* letter) {
  void* stop = nullptr;
  el_get(editor, EL_CLIENTDATA, &stop);
  for (std::mbstate_t state{};;) {
    follow_terminal(editor);
    if ((*static_cast<std::function<bool()>*>(stop))()) return 0;
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, kPollMilliseconds) <= 0) continue;
    char byte = 0;
    if (::read(STDIN_FILENO, &byte, 1) != 1) return 0;
    const auto length = static_cast<std::ptrdiff_t>(std::mbrtowc(letter, &byte, 1, &state));
    if (length == -1) *letter = L'\uFFFD';
    if (length != -2) return 1;
  }
}

}  // namespace
}  // namespace reprise::editing

namespace reprise {

struct LineEditor::Impl {
  std::filesystem::path file;
  std::function<bool()> stop;
  editing::Utf8Locale locale = {};
  editing::Messages messages = editing::load_messages(file);
  std::unique_ptr<EditLine, decltype(&el_end)> editor{el_init("reprise", stdin, stderr, stderr),
                                                      el_end};
};

LineEditor::LineEditor(std::filesystem::path history_file, std::function<bool()> stop)
    : impl_(new Impl{std::move(history_file), std::move(stop)}) {
  using namespace editing;
  EditLine* editor = impl_->editor.get();
  if (editor == nullptr) throw std::bad_alloc();
  el_set(editor, EL_EDITOR, "emacs");
  el_set(
      editor, EL_PROMPT, +[](EditLine* /*editor*/) { return "> "; });
  el_set(editor, EL_HIST, history, impl_->messages.get());
  el_set(editor, EL_CLIENTDATA, &impl_->stop);
  el_set(editor, EL_GETCFN, read_letter);
  // Unlike el_set, this keeps no copy of the names that would leak.
  el_wset(editor, EL_ADDFN, L"paste", L"Insert pasted text", paste);
  el_wset(editor, EL_ADDFN, L"break-line", L"Insert a line break", break_line);
  for (const auto& [keys, action] : kBindings) el_set(editor, EL_BIND, keys, action, nullptr);
  el_source(editor, nullptr);
  // "bind -v" there starts the bindings anew.
  el_set(editor, EL_BIND, kBindings[0].first, kBindings[0].second, nullptr);
  std::signal(SIGWINCH, [](int /*signal*/) { resized = true; });
  std::signal(SIGCONT, [](int /*signal*/) { continued = true; });
}

LineEditor::~LineEditor() { editing::mark_pastes(false); }

std::optional<std::string> LineEditor::read() {
  editing::continued = false;
  // It stays on during a reply, so that what is pasted ahead is one message too.
  editing::mark_pastes(true);
  std::fputc('\n', stderr);
  // Keys that come right after the prompt must not meet the terminal's own editing.
  el_set(impl_->editor.get(), EL_PREP_TERM, 1);
  int length = 0;
  const char* line = el_gets(impl_->editor.get(), &length);
  el_set(impl_->editor.get(), EL_PREP_TERM, 0);
  if (line == nullptr || impl_->stop()) return {};
  return line;
}

void LineEditor::remember(const std::string& message) {
  HistEvent event;
  history(impl_->messages.get(), &event, H_ENTER, message.c_str());
  if (impl_->file.empty()) return;
  // Another chat may have added to the file meanwhile.
  const editing::Messages saved = editing::load_messages(impl_->file);
  history(saved.get(), &event, H_ENTER, message.c_str());
  std::error_code shows_below;
  std::filesystem::create_directories(impl_->file.parent_path(), shows_below);
  if (history(saved.get(), &event, H_SAVE, impl_->file.c_str()) >= 0) return;
  log::warning("cannot write the history to " + std::exchange(impl_->file, {}).string() +
               "; set XDG_STATE_HOME, or give --no-history");
}

}  // namespace reprise
