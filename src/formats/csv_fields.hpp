#pragma once

#include "formats/text_values.hpp"

namespace keyjoin {

inline constexpr string_view CSV_DELIMITERS = ",;\t|";

//! Follows the quotes of CSV text, to tell a line ending inside a field from the end of a record.
class CsvQuoteTracker {
public:
	//! A quote opens a field only after a line ending or one of `delimiters`.
	explicit CsvQuoteTracker(string_view delimiters);

	void Feed(string_view text);
	bool IsInsideQuotes() const {
		return state == QUOTED;
	}

private:
	enum State : uint8_t { FIELD_START, BARE, QUOTED, AFTER_QUOTE };

	string_view delimiters;
	State state = FIELD_START;
};

//! Splits one record.
class CsvFields {
public:
	struct Field {
		string_view text;
		bool was_quoted;
	};

	//! Valid until the next call, and while `record` is. Throws BadRecord.
	const unsafe_vector<Field> &Split(string_view record, char delimiter);

private:
	string_view TakeQuoted(string_view &rest);

	unsafe_vector<Field> fields;
	string unescaped;
};

} // namespace keyjoin
