#pragma once

#include "base/duckdb.hpp"
#include "terminal.hpp"

#include <functional>
#include <histedit.h>

namespace keyjoin {

//! Reads lines from the terminal through libedit, with a history that is kept in ~/.keyjoin_history.
class LineEditor {
public:
	struct Hooks {
		//! The words that Tab may make of this start of one.
		std::function<vector<string>(const string &start)> complete;
		// These two are called often, while no key is pressed.
		std::function<bool()> is_cancelled;
		//! True if it printed lines, after which the prompt is drawn again.
		std::function<bool()> print_news;
	};

	explicit LineEditor(Hooks hooks);
	LineEditor(const LineEditor &) = delete;

	//! With its line break. Nothing at the end of input, or if it was cancelled.
	optional<string> ReadLine(const string &new_prompt);
	//! Adds to the history of this run, and with `may_be_saved` to the file as well.
	void Remember(const string &entry, bool may_be_saved);

private:
	using HistoryPointer = std::unique_ptr<History, decltype(&history_end)>;

	static LineEditor &Of(EditLine *edit_line);
	static char *Prompt(EditLine *edit_line);
	static int ReadCharacter(EditLine *edit_line, wchar_t *character);
	static unsigned char Complete(EditLine *edit_line, int key);
	HistoryPointer LoadHistory() const;
	void FollowResize();

	const Hooks hooks;
	const string history_path;
	const HistoryPointer entries;
	std::unique_ptr<EditLine, decltype(&el_end)> editor {nullptr, el_end};
	string prompt;
	//! As libedit was last told.
	WindowSize window_size;
};

} // namespace keyjoin
