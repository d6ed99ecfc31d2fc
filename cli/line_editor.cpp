#include "line_editor.hpp"

#include "base/memory.hpp"
#include "base/text.hpp"

#include <clocale>
#include <cwchar>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

namespace keyjoin {

//! Empty without a home folder. libedit then fails to open it, and the history lasts for one run.
static string HistoryPath() {
	const auto *home = std::getenv("HOME"); // NOLINT(concurrency-mt-unsafe): variables are set only at the start
	return home ? string(home) + "/.keyjoin_history" : "";
}

static bool HasInput(int wait_milliseconds) {
	pollfd input {STDIN_FILENO, POLLIN, 0};
	return poll(&input, 1, wait_milliseconds) > 0;
}

//! Between Ctrl-Z and fg, the user's shell puts the terminal back into line mode. True if that had happened.
static bool RetakeTerminal(EditLine *edit_line) {
	int is_editing = 0;
	el_get(edit_line, EL_EDITMODE, &is_editing);
	termios modes {};
	if (is_editing == 0 || tcgetattr(STDIN_FILENO, &modes) != 0 || (modes.c_lflag & ICANON) == 0) {
		return false;
	}
	el_set(edit_line, EL_PREP_TERM, 0);
	el_set(edit_line, EL_PREP_TERM, 1);
	// Where libedit cannot edit, the mode stays.
	return tcgetattr(STDIN_FILENO, &modes) == 0 && (modes.c_lflag & ICANON) == 0;
}

LineEditor::LineEditor(Hooks hooks) : hooks(std::move(hooks)), history_path(HistoryPath()), entries(LoadHistory()) {
	// libedit converts characters by this thread's locale, and SQL is UTF-8.
	static auto *const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
	uselocale(utf8);
	editor.reset(el_init("keyjoin", stdin, stdout, stderr));
	auto *edit_line = editor.get();
	el_set(edit_line, EL_CLIENTDATA, this);
	el_set(edit_line, EL_EDITOR, "emacs");
	el_set(edit_line, EL_PROMPT, Prompt);
	el_set(edit_line, EL_HIST, history, entries.get());
	el_set(edit_line, EL_GETCFN, ReadCharacter);
	el_set(edit_line, EL_ADDFN, "complete", "Complete a keyword or a table", Complete);
	el_set(edit_line, EL_BIND, "^I", "complete", nullptr);
	el_set(edit_line, EL_BIND, "^R", "em-inc-search-prev", nullptr);
	el_set(edit_line, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
	el_set(edit_line, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
	el_source(edit_line, nullptr);
}

LineEditor::HistoryPointer LineEditor::LoadHistory() const {
	static constexpr int MOST_ENTRIES = 1000;
	HistoryPointer loaded(history_init(), history_end);
	HistEvent event;
	history(loaded.get(), &event, H_SETSIZE, MOST_ENTRIES);
	history(loaded.get(), &event, H_SETUNIQUE, 1);
	history(loaded.get(), &event, H_LOAD, history_path.c_str());
	return loaded;
}

void LineEditor::Remember(const string &entry, bool may_be_saved) {
	HistEvent event;
	history(entries.get(), &event, H_ENTER, entry.c_str());
	if (may_be_saved) {
		// Another shell may have added to the file. libedit makes a new one readable by its owner alone.
		const auto saved = LoadHistory();
		history(saved.get(), &event, H_ENTER, entry.c_str());
		history(saved.get(), &event, H_SAVE, history_path.c_str());
	}
}

optional<string> LineEditor::ReadLine(const string &new_prompt) {
	prompt = new_prompt;
	window_size = WindowSize::Of(STDIN_FILENO);
	el_resize(editor.get());
	int count = 0;
	const auto *line = el_gets(editor.get(), &count);
	return line && count > 0 && !hooks.is_cancelled() ? optional<string>(line) : std::nullopt;
}

void LineEditor::FollowResize() {
	if (const auto size = WindowSize::Of(STDIN_FILENO); std::exchange(window_size, size) != size) {
		el_resize(editor.get());
		// libedit keeps its cursor's old place, which may lie outside its new buffers, until it draws the line anew.
		std::ignore = fputs(ERASE_LINE, stdout);
		el_set(editor.get(), EL_REFRESH);
	}
}

LineEditor &LineEditor::Of(EditLine *edit_line) {
	void *self = nullptr;
	el_get(edit_line, EL_CLIENTDATA, &self);
	return *static_cast<LineEditor *>(self);
}

char *LineEditor::Prompt(EditLine *edit_line) {
	return Of(edit_line).prompt.data();
}

//! libedit's own reader blocks until a key is pressed. No signal would wake it, as another thread takes them.
int LineEditor::ReadCharacter(EditLine *edit_line, wchar_t *character) {
	static constexpr int POLL_MILLISECONDS = 50;
	auto &self = Of(edit_line);
	for (std::mbstate_t state {}; !self.hooks.is_cancelled();) {
		if (!HasInput(POLL_MILLISECONDS)) {
			self.FollowResize();
			ReturnFreedMemoryNowAndThen();
			if (self.hooks.print_news() || RetakeTerminal(edit_line)) {
				el_set(edit_line, EL_REFRESH);
			}
			continue;
		}
		char byte = 0;
		if (read(STDIN_FILENO, &byte, 1) != 1) {
			break;
		}
		const auto length = std::mbrtowc(character, &byte, 1, &state); // NOLINT(concurrency-mt-unsafe): own state
		if (length <= 1) {
			return 1;
		}
		if (length == SIZE_MAX) {
			state = {};
		}
	}
	return 0;
}

unsigned char LineEditor::Complete(EditLine *edit_line, int) {
	static constexpr idx_t MOST_LISTED = 60;
	const auto *line = el_line(edit_line);
	const string before(line->buffer, line->cursor);
	const auto start = before.substr(before.find_last_of(" \t\n(),;='") + 1);
	// A tab in pasted text has more input right behind it, and must stay what it is.
	if (start.empty() || HasInput(0)) {
		el_insertstr(edit_line, "\t");
		return CC_REFRESH;
	}
	const auto words = Of(edit_line).hooks.complete(start);
	if (words.empty()) {
		return CC_ERROR;
	}
	auto common = words[0];
	for (auto &word : words) {
		common.resize(static_cast<idx_t>(
		    std::ranges::mismatch(common, word, {}, StringUtil::CharacterToLower, StringUtil::CharacterToLower).in1 -
		    common.begin()));
	}
	if (common.size() > start.size() && IsValidUtf8(common)) {
		el_insertstr(edit_line, common.substr(start.size()).c_str());
		return CC_REFRESH;
	}
	if (words.size() > 1) {
		const auto listed = std::span(words).first(std::min(words.size(), MOST_LISTED));
		const auto text = "\n" + JoinWith(listed, "  ", [](auto &word) { return word; }) +
		                  (listed.size() < words.size() ? "  ...\n" : "\n");
		std::ignore = fputs(text.c_str(), stdout);
		// CC_REDISPLAY would first erase as many rows as the input has, which are now the list's.
		el_set(edit_line, EL_REFRESH);
	}
	return CC_NORM;
}

} // namespace keyjoin
