#pragma once

#include "lookup/deadline.hpp"

#include <sqlite3.h>

namespace keyjoin {

using SqliteStatement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

//! A read-only SQLite connection whose work and waits are bounded by a Deadline. Failures are StoreErrors.
class SqliteConnection {
public:
	explicit SqliteConnection(const string &path);

	SqliteStatement Prepare(const string &sql, const Deadline &deadline);
	//! False after the last row.
	bool Step(sqlite3_stmt &statement, const Deadline &deadline);
	//! All rows, as text.
	vector<vector<string>> QueryText(const string &sql, const vector<string> &parameters, const Deadline &deadline);

	//! True once another file has taken this one's place.
	bool HasMoved() const;
	idx_t MaxParameters() const;

private:
	void Check(int status) const;

	std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> database {nullptr, sqlite3_close_v2};
	//! Of the call that is under way.
	optional_ptr<const Deadline> current_deadline;
};

} // namespace keyjoin
