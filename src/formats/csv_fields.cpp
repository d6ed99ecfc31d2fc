#include "formats/csv_fields.hpp"

namespace keyjoin {

CsvQuoteTracker::CsvQuoteTracker(string_view delimiters) : delimiters(delimiters) {
}

void CsvQuoteTracker::Feed(string_view text) {
	for (auto character : text) {
		if (character == '"' && state != BARE) {
			state = state == QUOTED ? AFTER_QUOTE : QUOTED;
		} else if (state != QUOTED) {
			const bool ends_field =
			    character == '\n' || character == '\r' || delimiters.find(character) != string_view::npos;
			state = ends_field ? FIELD_START : BARE;
		}
	}
}

string_view CsvFields::TakeQuoted(string_view &rest) {
	const auto start = unescaped.size();
	do {
		const auto closing = rest.find('"', 1);
		if (closing == string_view::npos) {
			throw BadRecord("a quoted field is never closed");
		}
		unescaped += rest.substr(1, closing);
		rest.remove_prefix(closing + 1);
	} while (rest.starts_with('"'));
	return string_view(unescaped).substr(start, unescaped.size() - start - 1);
}

const unsafe_vector<CsvFields::Field> &CsvFields::Split(string_view record, char delimiter) {
	fields.clear();
	unescaped.clear();
	// The fields point into it, so it must not move.
	unescaped.reserve(record.size());
	while (true) {
		if (record.starts_with('"')) {
			fields.push_back({TakeQuoted(record), true});
		} else {
			fields.push_back({record.substr(0, record.find(delimiter)), false});
			record.remove_prefix(fields.back().text.size());
		}
		if (record.empty()) {
			return fields;
		}
		if (record[0] != delimiter) {
			throw BadRecord("text follows a closing quote; inside a field, a quote is written twice");
		}
		record.remove_prefix(1);
	}
}

} // namespace keyjoin
